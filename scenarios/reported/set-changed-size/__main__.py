"""Depends on a component that gains a child while the SDK is going through its children."""

import pulumi

fleet = pulumi.ComponentResource("test:index:Group", "fleet")


def ship(name: str) -> pulumi.CustomResource:
    return pulumi.CustomResource("test:index:Thing", name, {}, pulumi.ResourceOptions(parent=fleet))


ship("slow")
ship("quick").urn.apply(lambda _: ship("latecomer"))

pulumi.CustomResource("test:index:Thing", "harbour", {}, pulumi.ResourceOptions(depends_on=[fleet]))
