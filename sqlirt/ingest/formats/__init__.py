"""What each publisher's files hold, and the tables and mapping that they become."""
