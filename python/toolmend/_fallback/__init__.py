"""The pure-Python twin of `toolmend._native`."""
