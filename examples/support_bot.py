"""A support bot that remembers each customer from one ticket to the next.

    LONGTHREAD_CHAT_MODEL=openai/gpt-4.1 python examples/support_bot.py ada

Each run is a new ticket. Say how you like parcels delivered, then run it again and ask.
It needs the `memory` extra.
"""

import sys
from functools import partial

from longthread import Agent, ChatProject, HumanMessage, Memory, init_config, printable

MODEL = init_config().chat_model or sys.exit("Set LONGTHREAD_CHAT_MODEL, such as openai/gpt-4.1.")
ORDERS = {
    "ada": [{"id": "A-1041", "item": "desk lamp", "status": "shipped"}],
    "bob": [{"id": "B-2210", "item": "kettle", "status": "waiting for stock"}],
}


def list_orders(customer: str) -> list[dict[str, str]]:
    """List the customer's orders, with their status."""
    return ORDERS.get(customer, [])


customer = sys.argv[1] if sys.argv[1:] else sys.exit("Name the customer, such as ada.")
memory = Memory(user=customer)
agent = Agent(
    MODEL,
    tools=[partial(list_orders, customer=customer)],  # the model cannot name another customer
    system_prompt="You answer the customers of a home goods shop. Be brief, and never guess.",
    memory=memory,
)
ticket = ChatProject.open("support").new_session()

print("How can we help? Ctrl-D closes the ticket.")
for line in filter(None, map(str.strip, sys.stdin)):
    ticket.append(HumanMessage(line))
    print(printable(ticket.invoke(agent).content))

memory.flush()  # the ticket is over, so its summary and facts can be written now
for fact in memory.list(kinds=["fact"]):
    print("Remembered:", printable(fact.text))
