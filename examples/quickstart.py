"""Sends messy tool calls to real functions, and shows what ran, was repaired or was refused."""

import textwrap
from datetime import date, timedelta

from toolmend import BACKEND, Toolbox, tool

locked = set()
files = {"notes.txt", "report.pdf"}


@tool
def add_days(start: date, days: int) -> str:
    """The date that is some days after another."""
    return f"{start + timedelta(days):%A %d %B %Y}"


@tool
def total_price(prices: list[float], tax_rate: float = 0.0) -> float:
    """The sum of some prices, with tax."""
    return round(sum(prices) * (1 + tax_rate), 2)


@tool
def lock_account(user: str) -> str:
    """Stop a user from signing in."""
    locked.add(user)
    return f"{user} is locked out"


@tool
def delete_file(path: str, dry_run: bool = False) -> str:
    """Delete a file for good."""
    if not dry_run:
        files.remove(path)
    return f"would delete {path}" if dry_run else f"deleted {path}"


toolbox = Toolbox([add_days, total_price, lock_account, delete_file])

CALLS = [
    ("add_days", '{"start": "2030-01-15", "days": 30}'),
    ("functions.AddDays", "{'start': '2030-01-15', 'days': '45',}"),
    ("total_prcie", '{"arguments": {"prices": "[19.99, 5]", tax_rate: 0.2}}'),
    ("unlock_account", '{"user": "ada"}'),
    ("delete_file", '{"path": "report.p'),
    ("delete_file", '{"path": "report.pdf"'),
    ("delete_file", '{"path": "report.pdf", "preview": true}'),
]
REPLY = "<think>Check first.</think>[delete_file(path='notes.txt', dry_run=True)]"


def show(written, result):
    def line(label, text):
        print(textwrap.fill(text, 96, initial_indent=f"{label:<10}", subsequent_indent=" " * 10))

    line("model", written)
    if result.repairs:
        line("repaired", ", ".join(dict.fromkeys(repair.name for repair in result.repairs)))
    if result.ok:
        line("ran", f"{result.tool_name}({result.arguments}) -> {result.text}")
    else:
        line("refused", result.text)
    print()


def scripted_model(messages, tools):
    """Answers as Chat Completions would: with a call in broken JSON, and then with its result."""
    if messages[-1]["role"] == "tool":
        message = {"content": f"That will be {messages[-1]['content']}."}
        return {"choices": [{"message": message, "finish_reason": "stop"}]}
    function = {"name": "total_price", "arguments": "{prices: [12.5, 7.5],}"}
    message = {"tool_calls": [{"id": "call_1", "function": function}]}
    return {"choices": [{"message": message, "finish_reason": "tool_calls"}]}


def own_loop():
    history = [{"role": "user", "content": "What do a book at 12.50 and a pen at 7.50 cost?"}]
    while True:
        response = scripted_model(messages=history, tools=toolbox.definitions("chat"))
        outcome = toolbox.handle(response, history)
        history += outcome.messages
        if outcome.answer is not None:
            break
    for message in history:
        calls = [call["function"] for call in message.get("tool_calls", ())]
        said = [f"{call['name']} {call['arguments']}" for call in calls]
        print(f"{message['role']:<10}{message['content'] or ', '.join(said)}")
    print()


if __name__ == "__main__":
    print(f"toolmend, {BACKEND} backend\n")
    for name, arguments in CALLS:
        show(f"{name} {arguments}", toolbox.call(name, arguments))
    for result in toolbox.run(REPLY):
        show(REPLY, result)
    print("In your own loop, with a scripted model in place of a provider's SDK:\n")
    own_loop()
    print(f"Accounts locked: {len(locked)}. Files left: {', '.join(sorted(files))}.")
