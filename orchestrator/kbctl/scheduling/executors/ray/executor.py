"""The executor, which imports Ray only once it is used."""

import importlib.util
from typing import TYPE_CHECKING

from kbctl.scheduling.executors.base import EXECUTORS, Executor, Workers, Workload
from kbharness.errors import UserError
from kbharness.platforms import Platform

if TYPE_CHECKING:
    from kbctl.scheduling.executors.ray.cluster import Cluster


@EXECUTORS.register
class Ray(Executor):
    """The executor that keeps a harness on each device of a running Ray cluster."""

    name = "ray"
    shares_files = False

    def installed_languages(self, platform: str) -> list[str]:
        return self._cluster().installed_languages(platform)

    def check(self, workload: Workload) -> None:
        if not self._cluster().slots(workload):
            raise UserError(
                f"No node of the Ray cluster has a {workload.platform} device. Add one, or pass "
                "--parallelism to ask an autoscaler for that many."
            )

    def workers(self, workload: Workload) -> Workers:
        cluster = self._cluster()
        from kbctl.scheduling.executors.ray.pool import ElasticPool

        return ElasticPool(workload, cluster)

    def _has_device(self, platform: Platform) -> bool:
        return bool(platform.ray_resource and self._cluster().nodes(platform.ray_resource))

    def _cluster(self) -> "Cluster":
        if importlib.util.find_spec("ray") is None:
            raise UserError("ray is not installed. Install the extra: pip install 'kbctl[ray]'.")
        from kbctl.scheduling.executors.ray.cluster import Cluster

        return Cluster(self.placement)
