"""SendMessage over gRPC, with h2load."""

import re
import struct

from . import calls
from .checks import RowFailed, expect
from .lab import Lab
from .load import Load, Tally, in_batches, run_tool
from .process import Server

FRAME_HEADER = struct.Struct(">BI")
HEADERS = ["content-type: application/grpc", "te: trailers", "a2a-version: 1.0"]
# Timestamps vary in length. A failed task differs from a completed one by far more.
BYTES_OF_SLACK = 8


class Grpc(Load):
    def __init__(self, lab: Lab, server: Server) -> None:
        super().__init__(lab, server)
        self._request = lab.folder / "request.grpc"
        self._arguments = [f"--data={self._request}", *(f"--header={header}" for header in HEADERS)]
        self._arguments.append(f"{server.url}/lf.a2a.v1.A2AService/SendMessage")
        self._answer_bytes = 0
        self._batch_size = lab.job.connections

    def sample(self) -> None:
        # Slow to import, and no other row needs them.
        from a2a.types import a2a_pb2
        from google.protobuf import json_format

        request = json_format.ParseDict(calls.send_request(self.lab.job), a2a_pb2.SendMessageRequest())
        self._request.write_bytes(FRAME_HEADER.pack(0, request.ByteSize()) + request.SerializeToString())
        answer = run_tool(["nghttp", *self._arguments])
        if not answer.startswith(b"\0"):
            raise RowFailed(f"the answer is no gRPC message: {answer[:400]!r}")
        response = a2a_pb2.SendMessageResponse.FromString(answer[FRAME_HEADER.size :])
        calls.check_task(json_format.MessageToDict(response.task), self.lab.job)
        self.check_agent_received(self.lab.job.agent_request)
        self._answer_bytes = len(answer)

    def run(self, seconds: float) -> Tally:
        return in_batches(self._batch, seconds)

    def _batch(self) -> Tally:
        """A fixed count, because h2load abandons running requests when it stops by the clock."""
        count, log = self._batch_size, self.lab.folder / "h2load.tsv"
        log.unlink(missing_ok=True)
        command = ["h2load", f"-n{count}", "-c1", f"-m{self.lab.job.connections}", f"--log-file={log}"]

        before = self.server.cpu_seconds()
        output = run_tool(command + self._arguments).decode()
        cpu_seconds = self.server.cpu_seconds() - before

        requests = [tuple(map(int, line.split())) for line in log.read_text().splitlines()]
        expect("the number of 200 answers", sum(status == 200 for _, status, _ in requests), count)
        # h2load shows no gRPC status, so failures are told by the missing bytes.
        received = int(re.findall(r"\((\d+)\) data", output)[0])
        if abs(received / count - self._answer_bytes) > BYTES_OF_SLACK:
            raise RowFailed(f"answers had {received / count:.0f} bytes on average, and the sample {self._answer_bytes}")

        seconds = (max(start + took for start, _, took in requests) - min(start for start, _, _ in requests)) / 1e6
        self._batch_size = max(self.lab.job.connections, int(count / seconds / 4))
        return Tally(count, seconds, cpu_seconds, sorted(took for _, _, took in requests)[count * 99 // 100] / 1000)
