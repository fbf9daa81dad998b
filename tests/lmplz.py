"""Run KenLM's estimator on a small text."""

import subprocess


def lmplz(program, text, order, folder):
    """The path of the ARPA file that it makes of a text whose lines all end."""
    options = ["-o", str(order), "-S", "100M", "--vocab_estimate", "100", "--discount_fallback", "-T", folder]
    done = subprocess.run([program("lmplz"), *options], input=text.encode(), check=True, capture_output=True)
    (path := folder / "lmplz.arpa").write_bytes(done.stdout)
    return path
