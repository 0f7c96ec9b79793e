"""The VPCs that we make, without asking AWS which zones there are."""

from aws_cdk import Aws, Fn
from aws_cdk import aws_ec2 as ec2
from constructs import Construct

from gpu_capacity.core.function import log_group
from gpu_capacity_runtime.regions import zone_id_prefix, zone_numbers

_ANYWHERE = "0.0.0.0/0"


class EveryZoneNetwork(Construct):
    """A private subnet in every zone, or in two with no `region`. CDK's `Vpc` would need credentials."""

    def __init__(self, scope: Construct, id: str, *, region: str | None) -> None:
        super().__init__(scope, id)
        self.vpc_id = ec2.CfnVPC(
            self, "Vpc", cidr_block="10.0.0.0/16", enable_dns_hostnames=True, enable_dns_support=True
        ).ref
        if region:
            numbers = zone_numbers(region)
            self._zones: dict[int, tuple[str | None, str | None]] = {
                number: (None, f"{zone_id_prefix(region)}-az{number}") for number in numbers
            }
        else:
            self._zones = {number: (Fn.select(number - 1, Fn.get_azs()), None) for number in (1, 2)}
        self._routes = routes = ec2.CfnRouteTable(self, "Routes", vpc_id=self.vpc_id).ref
        self.subnet_ids = [
            self._subnet(f"Zone{number}", number, f"10.0.{16 * number}.0/20", routes)
            for number in self._zones
        ]
        # Model weights come from S3, and would otherwise be charged by the gigabyte at the NAT gateway.
        ec2.CfnVPCEndpoint(
            self,
            "S3",
            vpc_id=self.vpc_id,
            service_name=f"com.amazonaws.{Aws.REGION}.s3",
            route_table_ids=[routes],
        )
        ec2.FlowLog(
            self,
            "FlowLog",
            resource_type=ec2.FlowLogResourceType.from_vpc(imported_vpc(self, "Imported", self.vpc_id)),
            destination=ec2.FlowLogDestination.to_cloud_watch_logs(log_group(self, "FlowLogs")),
            traffic_type=ec2.FlowLogTrafficType.REJECT,
        )

    def _subnet(self, id: str, zone_number: int, cidr: str, routes: str) -> str:
        zone, zone_id = self._zones[zone_number]
        subnet_id = ec2.CfnSubnet(
            self,
            id,
            vpc_id=self.vpc_id,
            cidr_block=cidr,
            availability_zone=zone,
            availability_zone_id=zone_id,
        ).ref
        ec2.CfnSubnetRouteTableAssociation(self, f"{id}Routes", subnet_id=subnet_id, route_table_id=routes)
        return subnet_id

    def route_to_the_internet(self) -> None:
        """Add the one NAT gateway, which bills by the hour."""
        if not self.node.try_find_child("Nat"):
            public = ec2.CfnRouteTable(self, "PublicRouteTable", vpc_id=self.vpc_id).ref
            add_nat(
                self,
                vpc_id=self.vpc_id,
                subnet_id=self._subnet("Public", 1, "10.0.0.0/24", public),
                public_routes=public,
                private_routes=self._routes,
                attachment_id="Attachment",
                address_id="Address",
            )


def add_nat(
    scope: Construct,
    *,
    vpc_id: str,
    subnet_id: str,
    public_routes: str,
    private_routes: str,
    attachment_id: str,
    address_id: str,
) -> None:
    """A way out through a NAT gateway in `subnet_id`. The last two are construct ids, which must last."""
    gateway_id = ec2.CfnInternetGateway(scope, "InternetGateway").ref
    attached = ec2.CfnVPCGatewayAttachment(
        scope, attachment_id, vpc_id=vpc_id, internet_gateway_id=gateway_id
    )
    route = ec2.CfnRoute(
        scope,
        "ToInternet",
        route_table_id=public_routes,
        destination_cidr_block=_ANYWHERE,
        gateway_id=gateway_id,
    )
    address = ec2.CfnEIP(scope, address_id, domain="vpc")
    for resource in (route, address):
        resource.node.add_dependency(attached)
    nat = ec2.CfnNatGateway(scope, "Nat", subnet_id=subnet_id, allocation_id=address.attr_allocation_id)
    ec2.CfnRoute(
        scope,
        "ToNat",
        route_table_id=private_routes,
        destination_cidr_block=_ANYWHERE,
        nat_gateway_id=nat.ref,
    )


def imported_vpc(scope: Construct, id: str, vpc_id: str) -> ec2.IVpc:
    """For constructs that want a VPC object and read only its id."""
    return ec2.Vpc.from_vpc_attributes(scope, id, vpc_id=vpc_id, availability_zones=["unused"])
