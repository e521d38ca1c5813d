"""The device, each queue and each event as a trio task that reads typed messages.

A command travels host -> queue -> device -> event, and the event announces its status to its
subscribers: the queue, other queues that wait on it, waiting tasks and callbacks.
"""
