"""Plans whatever a program hands over: a response, a stream, a text, or a paused history."""

from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

from toolmend._bind import Ending, is_cut_off
from toolmend._mend.calls import spell
from toolmend._mend.plan import Answer, Plan, Retry
from toolmend._mend.policy import Policy
from toolmend._mend.reading import read_turn
from toolmend._mend.turns import Approvals, list_distinct_calls, plan_resumed, plan_turn
from toolmend._mend.watch import Watch
from toolmend._tools import Catalogue
from toolmend._wire import (
    TEXT,
    Call,
    History,
    Shape,
    Stream,
    Turn,
    find_history_shape,
    is_history,
    is_stream,
    read_text_turn,
    read_whole,
)
from toolmend.errors import ResponseError

NO_HISTORY = History((), TEXT)


def plan_response(
    catalogue: Catalogue,
    response: Any,
    policy: Policy,
    messages: Sequence[Any],
    ending: Ending | None = None,
    text_shape: Shape = TEXT,
    approvals: Approvals | None = None,
) -> Plan:
    """Returns the plan of a response that follows `messages`. A text is in `text_shape`."""
    shape: Shape
    if type(response) is dict and is_stream(response.get("stream")):  # boto3's
        response = response["stream"]
    if isinstance(response, str):
        shape, turn = text_shape, read_plain_turn(response, ending)
    elif ending is not None or (text_shape is not TEXT and type(response) is not list):
        raise ValueError(
            "ending and provider are for a reply's text: a response shows both itself."
        )
    elif isinstance(response, Watch):
        shape, turn = response.finish()
    elif not is_stream(response):
        shape, turn = read_whole(response)
    else:
        events, stream = iter(response), Stream()
        first = list(islice(events, 1))
        if first and is_history(first[0]):
            paused = [*first, *events]
            history = History(paused, find_history_shape(paused))
            if resumed := plan_resumed(catalogue, history, policy, approvals):
                return resumed
            raise ResponseError("These messages end with no call that waits for approval.")
        for event in chain(first, events):
            stream.feed(event)
        shape, turn = stream.finish()
    plan = plan_turn(catalogue, turn, policy, History(messages, shape))
    if messages and plan.is_paused:  # It may be the very response at which the history paused.
        resumed = plan_resumed(catalogue, plan.history, policy, approvals)
        if resumed and _spell_waiting(resumed) == _spell_waiting(plan):
            return resumed
    return plan


def read_plain_turn(text: str, ending: Ending | None) -> Turn:
    """Returns the turn of a text, given what the program says of its ending."""
    return read_text_turn(text, "length" if is_cut_off(ending) else ending)


def read_text_calls(
    catalogue: Catalogue,
    text: str,
    ending: Ending | None,
    policy: Policy,
    history: History = NO_HISTORY,
) -> tuple[list[Call], Answer | Retry | None]:
    """Returns a text's calls, for a host that checks them later, or else the verdict."""
    turn, verdict = read_turn(catalogue, read_plain_turn(text, ending), policy, history)
    return list_distinct_calls(catalogue, turn).calls, verdict


def _spell_waiting(plan: Plan) -> list[str]:
    return [spell(each.tool_name, bound.arguments) for each in plan.calls if (bound := each.bound)]
