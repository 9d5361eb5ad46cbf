"""The tags around a model's reasoning. `rust/core/src/parse/document.rs` lists the same."""

CLOSER_OF = {
    **{
        f"<{tag}>": f"</{tag}>"
        for tag in ("think", "thinking", "thought", "reasoning", "scratchpad", "seed:think")
    },
    "◁think▷": "◁/think▷",
    "[THINK]": "[/THINK]",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|>",
}
