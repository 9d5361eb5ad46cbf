"""Plans a reply: what in it is a call, and whether each may run. Nothing runs here."""

from toolmend._mend.calls import Held, PlannedCall, Ready, Refused, make_veto, plan_call
from toolmend._mend.guards import REPEAT_NOTE, needs_repeat_note, refuse_equal_calls
from toolmend._mend.plan import MAX_ERROR_TEXT, Answer, Calls, Plan, Retry, describe_refusal
from toolmend._mend.policy import MAX_REPEATS, Policy, TextCalls, make_policy
from toolmend._mend.reading import UNREADABLE, make_retry, read_turn
from toolmend._mend.responses import NO_HISTORY, plan_response, read_plain_turn, read_text_calls
from toolmend._mend.turns import (
    Approvals,
    list_distinct_calls,
    plan_resumed,
    plan_turn,
    read_sent_id,
)
from toolmend._mend.watch import Preview, Screen, Shown, Watch, is_async, make_text_filter

__all__ = [
    "MAX_ERROR_TEXT",
    "MAX_REPEATS",
    "NO_HISTORY",
    "REPEAT_NOTE",
    "UNREADABLE",
    "Answer",
    "Approvals",
    "Calls",
    "Held",
    "Plan",
    "PlannedCall",
    "Policy",
    "Preview",
    "Ready",
    "Refused",
    "Retry",
    "Screen",
    "Shown",
    "TextCalls",
    "Watch",
    "describe_refusal",
    "is_async",
    "list_distinct_calls",
    "make_policy",
    "make_retry",
    "make_text_filter",
    "make_veto",
    "needs_repeat_note",
    "plan_call",
    "plan_response",
    "plan_resumed",
    "plan_turn",
    "read_plain_turn",
    "read_sent_id",
    "read_text_calls",
    "read_turn",
    "refuse_equal_calls",
]
