"""Synth time against an empty CDK app's, both with CDK's own validation off."""

from benchmarks.measure import APP, EMPTY_APP, EVERYTHING, ROOT, median_seconds

ROUNDS = 15
OWN_APP = (
    "-c",
    "import aws_cdk, gpu_capacity; app = aws_cdk.App(); gpu_capacity.add_stacks(app); app.synth()",
)


def main() -> None:
    targets = {"capacity.yaml": 2, "examples/everything": 3}
    programs = {
        "empty app": (EMPTY_APP, ROOT),
        "capacity.yaml": (APP, ROOT),
        "examples/everything": (APP, EVERYTHING),
        "that, by add_stacks": (OWN_APP, EVERYTHING),
    }
    seconds = median_seconds(programs, ROUNDS)
    print(f"Median of {ROUNDS} fresh processes")
    for name, taken in seconds.items():
        ratio = taken / seconds["empty app"]
        verdict = ""
        if target := targets.get(name):
            verdict = f"target {target}x: {'met' if ratio <= target else 'missed'}"
        print(f"{name:20} {taken:6.2f} s {ratio:5.2f}x  {verdict}")


if __name__ == "__main__":
    main()
