JOB = {
    "kind": "rl", "model": "llama3-8b", "steps": 500, "samples_per_step": 2048, "rollouts_per_prompt": 16,
    "input_tokens": 256, "output_tokens": 2000, "max_output_tokens": 8192,
}  # fmt: skip
