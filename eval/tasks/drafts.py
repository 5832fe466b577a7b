"""What a model is likely to write on a task, which decoding can check faster than write."""

from structgen.errors import InputError
from structgen.inference.language_model import Ids
from structgen.tasks import Task
from structgen.tasks.encoding import EncodedExamples
from structgen.tokens.vocabulary import Vocabulary


def drafts_of(task: Task, split: EncodedExamples, vocabulary: Vocabulary) -> list[list[Ids]]:
    """The targets, and the same with the linear rule's output wherever there is one."""
    targets: list[Ids] = [split.targets[index] for index in range(len(split.examples))]
    texts = {at: text for at, e in enumerate(split.examples) if (text := task.linear_output(e))}
    try:
        linear = dict(zip(texts, vocabulary.encode(list(texts.values())), strict=True))
    except InputError:  # A vocabulary of whole words may lack a form that only this rule makes.
        return [targets]
    return [targets, [linear.get(at, target) for at, target in enumerate(targets)]]
