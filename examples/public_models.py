"""Which rule do public language models follow, with no fine-tuning?"""

SETTINGS = {
    "models": ["EleutherAI/pythia-70m", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"],
    "tasks": ["question", "question-do", "tense", "passivization"],
}


def plan(study):
    for name in study.settings.models:
        model = study.model(name)
        for task in study.settings.tasks:
            # The linear passive is grammatical, so the model must be shown what is asked.
            shots = {"shots": 8} if task == "passivization" else {}
            study.evaluate(model, "preference", task=task, subtasks=["gen"], limit=500, **shots)
            study.evaluate(model, "few-shot", task=task, limit=100)
