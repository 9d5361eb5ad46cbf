"""Resumes the paused run on its standard input, as another worker would: `python -m` this."""

import json
import sys

from toolmend import LLM, Injected, tool


def shop_tools(ran):
    def look_up(order: int) -> str:
        ran.append(["look_up", order])
        return "paid"

    @tool(approval=True)
    def refund(order: int, user: Injected[str], note: str = "none") -> str:
        ran.append(["refund", order, user, note])
        return "refunded"

    return [look_up, refund]


if __name__ == "__main__":
    job, ran = json.load(sys.stdin), []
    llm = LLM("m", base_url=job["url"], transport=job["transport"])
    options = {"context": {"user": "ann"}, "approvals": job["approvals"]}
    answer = llm.run(job["messages"], shop_tools(ran), **options).answer
    print(json.dumps([answer, ran]))
