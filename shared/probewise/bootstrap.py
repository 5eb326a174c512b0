"""The one place that builds engines and clients."""

from functools import cached_property

from celery import Celery
from redis import Redis
from sqlalchemy import Connection, Engine

from probewise.broker.bell import Bell
from probewise.broker.clients import celery_app, redis_client
from probewise.config.settings import Settings
from probewise.intake.desk import Desk
from probewise.store import database
from probewise.store.catalog import Catalog


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.catalog = Catalog()
        self.engine: Engine = database.connect(settings.required("database_url"))
        self.redis: Redis = redis_client(settings.required("redis_url"))
        self.celery: Celery = celery_app(settings.required("redis_url"))

    @cached_property
    def bell(self) -> Bell:
        return Bell(self.redis, self.celery)

    def desk(self, connection: Connection) -> Desk:
        return Desk(connection, self.catalog, self.settings.hold_seconds)
