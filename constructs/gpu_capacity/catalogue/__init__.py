"""Dated instance facts and prices. They advise and never decide: a purchase uses AWS's live quote."""

from gpu_capacity.catalogue.model import (
    LIST_PRICE_REGION,
    Catalogue,
    Instance,
    Price,
    PurchaseOption,
    builtin_catalogue,
    needs_neuron,
    region_warnings,
)

__all__ = [
    "LIST_PRICE_REGION",
    "Catalogue",
    "Instance",
    "Price",
    "PurchaseOption",
    "builtin_catalogue",
    "needs_neuron",
    "region_warnings",
]
