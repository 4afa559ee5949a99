"""Seeded random command sequences, sent to Weir and to real servers, with the outcomes compared.

WEIR_SEED_FACTOR=20  runs twenty times as many sequences
WEIR_SEED=1234       runs that sequence alone
WEIR_FLAGS="..."     adds flags to every Weir node; CONFIGURATIONS in runner.py has the usual ones
"""
