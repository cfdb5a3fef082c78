"""Launch scripts: find the commands that start Megatron, torchtitan, vLLM or SGLang."""

import re
from contextlib import suppress

from explorer.importing.deepspeed import deepspeed_reading
from explorer.importing.documents import json_objects
from explorer.importing.engines import as_deployment, engine_reading
from explorer.importing.megatron_plan import megatron_reading
from explorer.importing.options import Options, flags_of, read_options
from explorer.importing.reading import Cells, Reading, product
from explorer.importing.shell import UNKNOWN, Command, commands, slurm_variables, unmarked
from explorer.importing.torchtitan_plan import torchtitan_reading

MAX_SCRIPT_CHARACTERS = 1_000_000
_MARKS = re.compile(
    r"--(num.layers|tensor.model.parallel.size|micro.batch.size|job\.config.file|(parallelism|training)\.)"
    r"|torchtitan|model\.tensor_model_parallel_size"
    r"|vllm serve|vllm\.entrypoints|sglang[. ](launch_server|serve)"
)
_NO_SCRIPTS = (".csv", ".tsv", ".toml", ".py")  # which may quote a command, as a table does in its notes
_MEGATRON = ("num_layers", "tensor_model_parallel_size", "global_batch_size", "seq_length")


def _ranks(args: Options) -> Cells:
    servers = args.count("nnodes", "num_nodes")
    alone = not args.has("nnodes", "num_nodes", "hostfile") and not args.open_ended
    return {"gpus": product(servers or int(alone), args.count("nproc_per_node", "num_gpus"))}


def _launched(reading: Reading, command: Command, slurm: dict[str, str]) -> Reading:
    """With the ranks that its launcher starts."""
    args = flags_of(command.words)
    launcher = {
        name: value for name, value in args.values.items() if re.match("n(nodes|proc|um_[ng])|host", name)
    }
    if "SLURM_NNODES" in slurm:
        launcher = {"nnodes": slurm["SLURM_NNODES"]} | launcher
    if Options(launcher).has("nproc_per_node", "num_gpus"):
        read_options(
            reading, Options(launcher, open_ended=args.open_ended and "nnodes" not in launcher), _ranks, {}
        )
    elif command.words[0] == "mpirun" and (ranks := args.count("np", "n")):
        reading.cells["gpus"] = ranks
    elif allotted := product(*(int(slurm.get(name, 0)) for name in ("SLURM_NNODES", "SLURM_GPUS_PER_NODE"))):
        reading.usual["gpus"] = allotted
    return reading


def _training(command: Command) -> Reading | None:
    args, text = flags_of(command.words), unmarked(" ".join(command.words))
    if args.has("model.tensor_model_parallel_size"):  # overrides of a Megatron Bridge recipe
        values = {name.rpartition(".")[2]: value for name, value in args.values.items()}
        if values.get("virtual_pipeline_model_parallel_size") == "null":
            values["virtual_pipeline_model_parallel_size"] = "1"
        return megatron_reading(Options(values), command.line, whole=False)
    if sum(map(args.has, _MEGATRON)) >= 2:
        return megatron_reading(args, command.line)
    dotted = any(name.startswith(("parallelism.", "training.", "job.config")) for name in args.values)
    if dotted or "torchtitan.train" in text:
        ways = re.findall(r"activation.checkpoint:(\w+)", text)
        args.values |= {"activation_checkpoint.mode": ways[-1]} if ways else {}
        return torchtitan_reading(args, command.line, whole=False)
    return None


def _server(command: Command) -> Reading | None:
    args, text = flags_of(command.words), " ".join(command.words)
    if re.search(r"sglang[. ](launch_server|serve)\b", text):
        return engine_reading("sglang", args, command.line)
    if served := re.search(r"vllm serve(?: ([^-\s]\S*))?|vllm\.entrypoints\S*api_server", text):
        args.values |= {"model": served[1]} if served[1] and UNKNOWN not in served[1] else {}
        return engine_reading("vllm", args, command.line)
    return None


def _inline_config(command: Command) -> Reading | None:
    """DeepSpeed's, which scripts write for themselves."""
    with suppress(ValueError):
        for _, config in json_objects(unmarked(command.document.replace(UNKNOWN, "null"))):
            return deepspeed_reading(config, command.line)
    return None


def read_script(text: str, file_name: str) -> list[Reading]:
    if (
        file_name.lower().endswith(_NO_SCRIPTS)
        or len(text) > MAX_SCRIPT_CHARACTERS
        or not _MARKS.search(text)
    ):
        return []
    slurm, jobs, servers = slurm_variables(text), [], []
    for command in (command for command in commands(text) if command.words):
        if job := _training(command):
            jobs.append(_launched(job, command, slurm))
        elif config := _inline_config(command):
            jobs.append(config)
        elif server := _server(command):
            servers.append(server)
    return [*jobs, *as_deployment(servers)]
