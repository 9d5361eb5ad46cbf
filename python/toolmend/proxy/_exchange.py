"""One request of a client, from the server's first reply to the last retry."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from aiohttp import ClientError, ClientResponse, web

from toolmend._wire import DROPPED, Json, Turn, find_rule, omit
from toolmend.errors import ResponseError
from toolmend.proxy._journal import Journal
from toolmend.proxy._link import Link, read_frames
from toolmend.proxy._request import IN_PROMPT, Request
from toolmend.proxy._verdicts import judge_reply
from toolmend.proxy._writer import Verdict, Writer

PING_SECONDS = 4.5
"""Looked at every tenth of this, so that no silence lasts five seconds."""

Rules = dict[str | None, frozenset[str]]
"""The rules of `mend_history` that errors have shown each model to need. None has the default."""

_STREAM_TYPES = ("text/event-stream", "application/x-ndjson")


class Exchange:
    """Whatever goes wrong in reading a request or a reply, it is passed on as it came."""

    def __init__(self, link: Link, api: type[Writer], journal: Journal, rules: Rules) -> None:
        self._link, self._api, self._journal, self._rules = link, api, journal, rules
        self._tokens = 0
        """The output of the retries."""
        self._ping_due = 0.0

    async def run(self, body: bytes, data: Json) -> web.StreamResponse:
        """Answers the client, whose request has these bytes and this value."""
        link, model = self._link, str(data.get("model"))
        rules = self._rules.get(model, self._rules[None])
        try:
            request = self._request = Request(self._api, data, rules)
            sent = request.write(request.messages)
        except Exception as error:
            self._journal.note_fault(error)
            return await link.pass_on(await link.ask(body))
        if request.messages != request.given and IN_PROMPT not in rules:
            self._journal.note("mended", "the history")
        async with await link.ask(sent or body) as upstream:
            if upstream.status >= 400:
                reply = await upstream.read()
                words = reply.decode(errors="replace")
                rule = IN_PROMPT if "does not support tools" in words else find_rule(words)
                if not rule or rule in rules:
                    return link.answer(upstream, reply)
                self._rules[model] = rules | {rule}
                self._journal.note("sent again", f"{model} needs {rule}")
                return await self.run(body, data)
            if not request.catalogue.tools or upstream.status != 200:
                return await link.pass_on(upstream)
            if upstream.content_type in _STREAM_TYPES:
                return await self._mend_stream(upstream)
            return link.answer(upstream, await self._mend_whole(await upstream.read()))

    async def _mend_whole(self, body: bytes) -> bytes:
        try:
            turn = self._api.shape.read_response(json.loads(body))
            verdict = await self._judge(turn)
            if self._tokens or verdict.answer or verdict.calls != turn.calls:
                writer = self._api(self._request.catalogue)
                return json.dumps(writer.end_whole(turn, verdict, self._tokens)).encode()
        except Exception as error:
            self._journal.note_fault(error)
        return body

    async def _mend_stream(self, upstream: ClientResponse) -> web.StreamResponse:
        response, writer = await self._link.start(upstream), self._api(self._request.catalogue)

        async def flush() -> None:
            if frames := writer.frames:
                writer.frames, self._ping_due = [], time.monotonic() + PING_SECONDS
                await response.write(writer.separator.join([*frames, b""]))

        async def keep_alive() -> None:
            with suppress(ConnectionError):
                while True:
                    await asyncio.sleep(PING_SECONDS / 10)
                    if writer.head and time.monotonic() >= self._ping_due:
                        writer.ping()
                        await flush()

        pinging = asyncio.create_task(keep_alive())
        try:
            if turn := await self._read_stream(upstream, writer, flush):
                writer.end_stream(turn, await self._judge(turn), self._tokens)
        finally:
            pinging.cancel()
            await flush()
        return response

    async def _read_stream(
        self, upstream: ClientResponse, writer: Writer, flush: Callable[[], Awaitable[None]]
    ) -> Turn | None:
        """Relays a stream and returns its turn. None if it can't be mended, and has been sent."""
        is_read = True
        try:
            async for frames in read_frames(upstream, writer.separator):
                for frame in frames:
                    try:
                        if is_read:
                            writer.feed(frame)
                            continue
                    except Exception as error:
                        self._journal.note_fault(error)
                        writer.give_up()
                        is_read = False
                    writer.frames.append(frame)
                await flush()
        except ClientError:
            if is_read:
                writer.give_up()
            raise
        if is_read:
            with suppress(ResponseError):
                turn = writer.stream.finish()[1]
                if turn.finish_reason != DROPPED:
                    return turn
            writer.give_up()
        return None

    async def _judge(self, turn: Turn) -> Verdict:
        self._record(self._request.messages, turn)
        return await judge_reply(self._request, turn, self._ask_again, self._journal)

    async def _ask_again(self, messages: list[Json]) -> Turn:
        """Returns the model's reply to a longer history. The client sees nothing of it."""
        shape, writer = self._api.shape, self._api(self._request.catalogue)
        async with await self._link.ask(self._request.write(messages)) as upstream:
            upstream.raise_for_status()
            if upstream.content_type in _STREAM_TYPES:
                async for frames in read_frames(upstream, writer.separator):
                    for frame in frames:
                        writer.feed(frame)
                turn = writer.stream.finish()[1]
            else:
                turn = shape.read_response(json.loads(await upstream.read()))
        self._tokens += shape.count_tokens(turn.response or {}).completion_tokens
        self._record(messages, turn)
        return turn

    def _record(self, messages: list[Json], turn: Turn) -> None:
        """Logs only the fields that an audit needs, since others may hold keys."""
        request = self._request
        fields = {"tools": request.tools, self._api.history_key: messages}
        self._journal.record(fields, omit(turn.response or {}, "tools"))
