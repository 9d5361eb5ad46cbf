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
    ("delete_file", '{"path": "report.pdf", "dryrun": true}'),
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


if __name__ == "__main__":
    print(f"toolmend, {BACKEND} backend\n")
    for name, arguments in CALLS:
        show(f"{name} {arguments}", toolbox.call(name, arguments))
    for result in toolbox.run(REPLY):
        show(REPLY, result)
    print(f"Accounts locked: {len(locked)}. Files left: {', '.join(sorted(files))}.")
