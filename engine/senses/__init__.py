"""Hearing voice notes, seeing pictures and speaking. These run beside the bot, wherever its engine is."""
