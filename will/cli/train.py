from will.brain import Brain
from will.cli.request import Answer, Request
from will.reports.scores import brief, detailed


def run(brain: Brain, request: Request) -> Answer:
    data, done = brain.fit()
    facts = {
        "parameters": brain.settings.net.parameter_count,
        "device": brain.backend.device,
        "train_samples": len(data.train or ()),
        "epochs": done.history,
        "run_dir": done.run_dir and str(done.run_dir),
        "checkpoint": done.checkpoint and str(done.checkpoint),
    }
    if "test" in done.scores:
        facts |= done.scores["test"].to_json()
    describe = detailed if brain.settings.run.test_max else brief
    lines = [describe(name, score) for name, score in done.scores.items()]
    if done.checkpoint:
        lines.append(f"saved {done.checkpoint}")
    return Answer("\n".join(lines), facts)
