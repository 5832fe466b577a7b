"""The `check` command."""

import structgen
from structgen.cli.options import AS_JSON, option
from structgen.cli.output import Results, print_results, print_table
from structgen.errors import TrainingError

_RESUMES = {True: "passed", False: "FAILED", None: "not tried: several hosts need --out"}


def check(
    out: str | None = option("DIR", "Where to try a checkpoint [default: a temporary folder]."),
    as_json: bool = AS_JSON,
) -> None:
    """Check that this machine trains correctly, and measure its speed."""
    results = structgen.check(out=out)
    print_results(results, as_json, _print_check)
    if results["problems"]:
        raise TrainingError("\n".join(results["problems"]))


def _print_check(results: Results) -> None:
    versions = {"python": results["python"], **results["packages"]}
    speed = f"{results['flops'] / 1e12:,.3g} TFLOP/s a device"
    if (share := results["share_of_peak"]) is not None:
        speed += f", {share:.0%} of its peak"
    rows = [
        ("devices", f"{results['devices']} x {results['device']}"),
        ("hosts", str(results["hosts"])),
        ("versions", "\n".join(f"{name} {version}" for name, version in versions.items())),
        ("precision of new runs", results["dtype"]),
        *((f"step in {dtype}", _step(step)) for dtype, step in results["steps"].items()),
        ("save and resume", _RESUMES[results["resumes"]]),
        ("matrix products", speed),
    ]
    print_table(("check", "result"), rows)


def _step(step: Results) -> str:
    loss, update = (
        "not finite" if step[key] is None else f"{step[key]:.1e}"
        for key in ("loss_error", "update_error")
    )
    verdict = "passed" if step["agrees"] else "FAILED"
    return f"{verdict}: error {loss} in the loss and {update} in the update"
