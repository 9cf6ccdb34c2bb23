"""Makes an agent of Pydantic AI durable: `Agent(model, capabilities=[StepwellDurability()])`.

The agent's loop runs in handler code, and each call of the model or of a tool is a step.
"""

from ._backend import ModelStepOptions
from ._conversation import Conversation, SavedConversation
from ._durability import StepwellDurability
from ._host import handler_context

__all__ = ["Conversation", "ModelStepOptions", "SavedConversation", "StepwellDurability", "handler_context"]
