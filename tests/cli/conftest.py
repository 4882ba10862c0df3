from support.store_fixtures import *  # noqa: F403
