"""A component provider whose own code handles unknown and secret inputs correctly."""

from typing import Optional, TypedDict

import pulumi
from pulumi.provider.experimental import component_provider_host


class SiteArgs(TypedDict):
    host: pulumi.Input[str]
    replicas: Optional[pulumi.Input[int]]


class Site(pulumi.ComponentResource):
    url: pulumi.Output[str]

    def __init__(self, name: str, args: SiteArgs, opts: Optional[pulumi.ResourceOptions] = None) -> None:
        super().__init__("sites:index:Site", name, {}, opts)
        self.url = pulumi.Output.concat("https://", args["host"])
        self.register_outputs({"url": self.url})


component_provider_host(name="sites", components=[Site])
