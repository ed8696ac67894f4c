"""Text that a tokenizer cannot read."""

from pipeline.schema.feature_stores import UnknownTokenCount

ALARMING_SHARE = 0.05


def unknown_token_warnings(counts: list[UnknownTokenCount]) -> list[str]:
    return [
        f"{count.unknown / count.tokens:.0%} of the tokens are unknown to {count.tokenizer}, so the models "
        f"cannot tell those words apart. Set {count.param} to a model of the text's language, "
        "like FacebookAI/xlm-roberta-base."
        for count in counts
        if count.unknown > ALARMING_SHARE * count.tokens
    ]
