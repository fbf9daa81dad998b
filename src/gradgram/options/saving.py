"""How a model is saved."""

from dataclasses import dataclass

from gradgram.options.declare import option, require

MIN_BITS, MAX_BITS = 4, 16  # of a compact file
FULL_BITS = 32  # of the usual file, which holds float32


@dataclass(frozen=True)
class Saving:
    bits: int | None = option(
        None, "Make a compact model, with 4 to 16 bits for each number; 8 is usual. 32 gives the full-size layout.", "N"
    )

    def __post_init__(self) -> None:
        allowed = self.bits in (None, FULL_BITS, *range(MIN_BITS, MAX_BITS + 1))
        require(allowed, "bits", self.bits, f"{MIN_BITS} to {MAX_BITS} for a compact model, or {FULL_BITS}")
