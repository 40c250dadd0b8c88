"""Replays a program's calls in each precision, and measures their outputs against FP32.

It only measures. The limits come from the command, which also gives the verdicts and the words.
"""
