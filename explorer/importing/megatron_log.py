"""The log of Megatron-LM and of its forks: the arguments that it prints, and its iterations."""

import re

from explorer.importing.megatron_plan import megatron_reading
from explorer.importing.options import Options, flags_of
from explorer.importing.reading import Reading, number, stated, whole
from explorer.importing.steps import Step, measured, ran_out
from explorer.importing.text import last, sections

_OPENING = re.compile(r"using world size: ?\d|-{5,} arguments -{5,}")
_CLOSING = re.compile(r"-{5,} end of arguments")
_ARGUMENT = re.compile(r"(?m)(?:^|[ \]:]) ?([A-Za-z]\w*) \.{3,} ?(.*?)[ \t]*$")
_ITERATION = re.compile(r"iteration\s+(\d{1,12})\s*/\s*\d+\s*\|")
# A figure counts only with its bar behind it, since a line may be cut anywhere.
_ELAPSED = re.compile(r"elapsed\s+time\s+per\s+iteration\s+\((ms|s)\):\s+([\d.]+)(?:/[\d.]+)?\s*\|")
_SIZES = {
    "world_size": "world", "data_parallel_size": "data.parallel", "context_parallel_size": "context.parallel",
    "tensor_model_parallel_size": "tensor.model.parallel",
    "pipeline_model_parallel_size": "pipeline.model.parallel",
}  # fmt: skip
_MEMORY = {"peak_memory_gb": "max allocated", "reserved_memory_gb": "max reserved"}
_LONGEST_ITERATION = 2000  # characters


def _starts(text: str) -> list[int]:
    """A start prints the world's size and then its arguments: the two are one."""
    starts, after_size = [], False
    for match in _OPENING.finditer(text):
        if not (after_size and match[0].startswith("-")):
            starts.append(match.start())
        after_size = match[0].startswith("using")
    return starts


def _settings(text: str, line: int) -> Reading:
    closed = _CLOSING.search(text)
    first = closed or _ITERATION.search(text)
    dump = text[: first.start() if first else text.rfind("\n") + 1]
    values = dict(_ARGUMENT.findall(dump))
    sizes = last(r"using (world size.*)", text) or ""
    values = stated({key: last(rf"{name}.size: ?(\d+)", sizes) for key, name in _SIZES.items()}) | values
    values |= stated({"padded_vocab_size": last(r"padded vocab .*\(new size: (\d+)\)", text)})
    is_whole = bool(closed and "arguments ---" in dump)
    if "num_layers" not in values and (command := last(r"(?m)^.*pretrain_\w+\.py( .*--num-layers.*)", text)):
        values, is_whole = flags_of(command.split()).values | values, True
    reading = megatron_reading(Options(values), line, whole=is_whole)
    if stage := last(r"zero_optimization_stage \.+ (\d)", text):
        reading.cells["zero_stage"] = int(stage)
    for part, offload in (("optimizer", "optimizer"), ("param", "weights")):
        if re.search(rf"offload_{part}=\w+\(device=\W*(?:OffloadDeviceEnum\.)?(cpu|nvme)", text):
            reading.cells["offload"] = offload
    return reading


def _steps(text: str, reading: Reading) -> list[Step]:
    heads, steps = list(_ITERATION.finditer(text)), []
    for head, stop in zip(heads, [*(head.start() for head in heads[1:]), len(text)], strict=False):
        fields = text[head.start() : min(stop, head.start() + _LONGEST_ITERATION)]
        elapsed = _ELAPSED.search(fields)
        # A step that overflowed makes no update, and so takes less time.
        if elapsed and (time := number(elapsed[2])) and not re.search(r"skipped iterations: +[1-9]", fields):
            batch = whole(last(r"global\s+batch\s+size:\s+(\d+)\s*\|", fields))
            steps.append((batch, Step(int(head[1]), time / (1e3 if elapsed[1] == "ms" else 1), {})))
    batch = next((batch for batch, _ in reversed(steps) if batch), None)
    if batch and any(other not in (None, batch) for other, _ in steps):
        reading.notes.append(f"the batch changes, so only the steps at the last size, {batch:,}, are taken")
        steps = [step for step in steps if step[0] == batch]
    reading.cells |= stated({"global_batch": batch})
    memory: dict[str, float] = {}
    for name, label in _MEMORY.items():
        sizes = re.findall(rf"memory \(MB\).*?{label}: (\d+\.\d+)", text)
        memory |= {name: max(map(float, sizes)) * 2**20 / 1e9} if sizes else {}
    return [step._replace(figures=dict(memory)) for _, step in steps]


def read_megatron_log(text: str, file_name: str) -> list[Reading]:
    if not (_ELAPSED.search(text) or (_OPENING.search(text) and re.search("model.parallel.size", text))):
        return []
    runs = []
    for line, piece in sections(text, _starts(text)):
        started = bool(_OPENING.match(piece))
        if started or _ELAPSED.search(piece):
            reading = _settings(piece, line)
            steps = _steps(piece, reading)
            if ran_out(steps, piece):
                reading.points = [{"oom": True}]
            elif not steps and _ITERATION.search(piece):
                reading.notes.append(
                    "its iterations are all skipped, or lack `elapsed time per iteration (ms)`"
                )
            runs.append((reading, steps, started))
    return measured(runs, "step_time_s")
