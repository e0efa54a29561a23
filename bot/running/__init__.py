"""What keeps a bot online and tidy: its connections, its watchdog and its scheduled work."""
