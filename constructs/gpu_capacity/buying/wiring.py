"""From the `buyer` key to constructs."""

from gpu_capacity.buying.buyer import CapacityBuyer
from gpu_capacity.config.deployment import Deployment
from gpu_capacity.config.load import Config
from gpu_capacity_runtime.settings import keywords


def build(config: Config, deployment: Deployment) -> None:
    assert config.buyer
    settings = keywords(config.buyer, without=("bookings",))
    buyer = CapacityBuyer(deployment.stack, "Buyer", name=config.name, topic=deployment.topic, **settings)
    for name, booking in config.buyer.bookings.items():
        buyer.add_booking(name, **keywords(booking))
