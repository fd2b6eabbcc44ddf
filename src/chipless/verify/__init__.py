"""Runs a launch again on edited sources, to prove a patch or to find synchronisation that is spare."""
