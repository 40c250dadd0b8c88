"""The program's side of `plan`: it keeps a few calls of the model, and replays them with the weights that it is sent.

Pairing, choosing and quantising are the command's. The other side is src/commands/plan/program/.
"""
