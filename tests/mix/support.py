import explorer

TRAIN = {"name": "train", "model": "llama3-8b", "tokens": "300B", "seq_len": 4096, "global_batch": 512}
CHAT = {"name": "chat", "kind": "serving", "model": "llama3-8b", "input_tokens": 2000, "output_tokens": 400}
CHAT |= {"traffic": {"requests_per_s": 60, "peak_to_mean": 2.5}}
JOBS = {"name": "lab", "kind": "jobs", "measured_on": "h100-sxm", "jobs_per_day": 200, "job_hours": 2}
JOBS |= {"job_gpus": 3, "max_job_gpus": 16, "sample_jobs": 4000}
NO_FAILURES = {"failure_rate_scale": 0}


def mix_of(*workloads, gpus=128, cluster=None, **sections):
    cluster = {"accelerator": "h100-sxm", "gpus": gpus} | (cluster or {})
    return {"workload": list(workloads), "cluster": cluster, **sections}


def row_of(*workloads, draws=4, **others):
    return explorer.evaluate(mix_of(*workloads, **others), draws=draws)
