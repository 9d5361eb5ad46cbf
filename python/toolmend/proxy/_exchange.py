"""One request of a client, from the server's first reply to the last retry."""

import asyncio
import json
from dataclasses import dataclass, replace

from aiohttp import ClientError, ClientResponse, web

from toolmend._mend import PlannedCall, Retry
from toolmend._wire import DROPPED, Call, Json, Opaque, Turn, find_rule, load_object, make_id
from toolmend.errors import VetoError
from toolmend.parsing.replies import find_marked_calls
from toolmend.proxy._journal import Journal
from toolmend.proxy._link import Link
from toolmend.proxy._request import IN_PROMPT, Request
from toolmend.proxy._writer import Verdict

MAX_RETRIES = 2

_STREAM_TYPES = ("text/event-stream", "application/x-ndjson")
_NOT_RUN = "This call was not run, since another was refused. Send it again with that one."
_ONE_AT_A_TIME = "Only one call is taken at a time, so none was run. Send the first one alone."


@dataclass(repr=False)
class Exchange:
    """Whatever goes wrong in reading or mending a reply, it is passed on as it came."""

    link: Link
    request: Request
    journal: Journal
    learnt: dict[str, set[str]]
    """The rules of `mend_history` that errors have shown each model to need."""

    async def run(self) -> web.StreamResponse:
        """Answers the client."""
        request, link = self.request, self.link
        async with await self._ask(request.messages) as upstream:
            if upstream.status >= 400:
                return link.answer(upstream, await upstream.read())
            if not request.catalogue.tools or upstream.status != 200:
                return await link.pass_on(upstream)
            if upstream.content_type in _STREAM_TYPES:
                return await self._mend_stream(upstream)
            body = await upstream.read()
        with self.journal.catch_faults():
            turn = request.api.shape.read_response(json.loads(body))
            verdict = await self._judge(turn)
            if verdict.tokens or verdict.changes(turn):
                writer = request.api(request.catalogue, [])
                body = json.dumps(writer.end_whole(turn, verdict)).encode()
                request.remember(writer.ending)
        return link.answer(upstream, body)

    async def _ask(self, messages: list[Json]) -> ClientResponse:
        """Sends a history, and sends it again while errors show what else the model needs."""
        request = self.request
        request.rules |= self.learnt.get(request.model, set())
        while True:
            body = request.body
            with self.journal.catch_faults():
                body = request.write(messages, self.journal)
            upstream = await self.link.ask(body)
            if upstream.ok:
                if request.rules:  # Only now, since an error may merely quote such words.
                    self.learnt[request.model] = request.rules
                return upstream
            error = await upstream.text(errors="replace")
            rule = IN_PROMPT if "does not support tools" in error else find_rule(error)
            if not rule or rule in request.rules:
                return upstream
            request.rules = request.rules | {rule}
            self.journal.note("sent again", f"{request.model} needs {rule}")

    async def _mend_stream(self, upstream: ClientResponse) -> web.StreamResponse:
        link = self.link
        response = await link.start(upstream)
        writer = self.request.api(self.request.catalogue, link.unsent)
        frames, frame = link.read_frames(upstream, writer.separator), b""
        pinging = asyncio.create_task(link.keep_alive(lambda: writer.head and writer.ping()))
        try:
            async for frame in frames:
                writer.feed(frame)
            frame, turn = b"", writer.stream.finish()[1]
            if turn.finish_reason == DROPPED:
                writer.give_up()
            else:
                writer.end_stream(turn, verdict := await self._judge(turn))
                if verdict.changes(turn):
                    with self.journal.catch_faults():
                        self.request.remember(writer.ending)
        except ClientError:
            writer.give_up()
            raise
        except Exception as error:
            self.journal.note_fault(error)
            writer.give_up()
            link.unsent.append(frame)
            async for frame in frames:
                link.unsent.append(frame)
        finally:
            pinging.cancel()
            await link.flush()
        return response

    async def _judge(self, first: Turn) -> Verdict:
        """Returns the calls or the answer that the model meant, or else its first reply's calls."""
        verdict = Verdict(first.calls)
        with self.journal.catch_faults():
            await self._settle(first, verdict)
            # Beside native calls, only a marked one is more than a mention.
            verdict.hides_markup = verdict.is_mended and (
                not first.calls or find_marked_calls(first.text, self.request.is_tool) != []
            )
        calls: dict[str, Call] = {}
        for call in map(self.request.restore_namespace, verdict.calls):
            call.id = call.id if call.id and call.id not in calls else make_id()
            calls[call.id] = call
        verdict.calls = list(calls.values())
        return verdict

    async def _settle(self, turn: Turn, verdict: Verdict) -> None:
        """Asks the model again while plans refuse, and puts one that passes in the verdict."""
        request, messages, may_be_answer = self.request, self.request.messages, False
        for retries in range(MAX_RETRIES + 1):
            self.journal.record(request.tools, {request.api.history_key: messages}, turn.response)
            if not (plan := request.plan(turn, messages)):
                break
            if not retries and isinstance(retry := plan.verdict, Retry):
                may_be_answer = retry.is_question and not retry.is_non_answer
            # A first reply that only quoted a call was the answer, and most of it has been sent.
            answer = plan.answer if retries and not may_be_answer else ""
            # After the last retry all are sent, as native calls would be, so that none is lost.
            is_several = len(plan.calls) > max(len(turn.calls), 1)
            if is_several and request.takes_one_call and retries < MAX_RETRIES:
                for each in plan.calls:
                    each.refuse(each.error or VetoError(_ONE_AT_A_TIME))
            refused = [each for each in plan.calls if each.error and request.can_judge(each)]
            requests = [Opaque(each) for each in plan.unanswered if retries]
            if (plan.calls or requests or answer) and not refused:
                verdict.calls = list(map(self._mend_call, plan.calls))
                verdict.is_mended, verdict.answer, verdict.requests = True, answer or "", requests
                return
            if not refused or plan.unanswered or retries == MAX_RETRIES:
                break
            for each in plan.calls:
                if each in refused:
                    subject = each.tool.name if each.tool else "the reply"
                    kind = type(each.error).__name__
                    self.journal.note("asked again", f"{subject} ({kind})", each.error)
                else:
                    each.refuse(VetoError(_NOT_RUN))
            messages = messages + plan.messages
            turn = await self._ask_again(messages)
            verdict.tokens += request.count_output(turn)
        if retries:
            self.journal.note("sent as written", "asking again did not help")

    async def _ask_again(self, messages: list[Json]) -> Turn:
        """Returns the model's reply to a longer history. The client sees nothing of it."""
        writer = self.request.api(self.request.catalogue, [])
        async with await self._ask(messages) as upstream:
            upstream.raise_for_status()
            if upstream.content_type not in _STREAM_TYPES:
                return writer.shape.read_response(json.loads(await upstream.read()))
            async for frame in self.link.read_frames(upstream, writer.separator):
                writer.feed(frame)
        return writer.stream.finish()[1]

    def _mend_call(self, planned: PlannedCall) -> Call:
        """Returns the call as it was bound. Arguments that needed nothing keep their text."""
        call = replace(planned.call, id=planned.id)
        if planned.error:
            return call
        mends = ["found_in_text"] if call.reply else []
        mends += dict.fromkeys(repair.name for repair in planned.repairs)
        call.name, text = planned.tool_name, call.dump_arguments()
        # Not ==, to which 1, 1.0 and True are the same.
        if call.reply or repr(load_object(text)) != repr(planned.arguments):
            call.arguments = json.dumps(planned.arguments, ensure_ascii=False)
            mends = mends or ["arguments"]
        if mends:
            self.journal.note("mended", f"{call.name} ({', '.join(mends)})", text)
        return call
