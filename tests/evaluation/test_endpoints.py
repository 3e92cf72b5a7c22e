from unittest import mock

import openai
import pytest

from tests.evaluation.samples import stored_answers

pytestmark = pytest.mark.usefixtures("no_page")

ENDPOINT_USES = [
    "--writer endpoint:helper",
    "--reviser endpoint:helper --methods volcano",
    "--neutralizer endpoint --endpoint-model helper",
]


@pytest.mark.parametrize("use", ENDPOINT_USES)
@pytest.mark.parametrize("timeout", [None, 600])
@pytest.mark.filterwarnings("ignore::lqcd_kernels.NeutralizerWarning")
def test_every_endpoint_gets_the_timeout(pope, fake, lqcd_eval, endpoint, monkeypatch, use, timeout):
    client = mock.Mock(wraps=openai.OpenAI)
    monkeypatch.setattr(openai, "OpenAI", client)
    endpoint.reply = lambda _: "Perhaps."
    flags = ["--endpoint-timeout", timeout] if timeout else []
    lqcd_eval(*pope, "--limit", 1, *use.split(), *endpoint.flags, *flags)
    assert endpoint.chats
    assert {call.kwargs["timeout"] for call in client.call_args_list} == {timeout or 120}


@pytest.mark.parametrize("use", ENDPOINT_USES)
@pytest.mark.filterwarnings("ignore::lqcd_kernels.NeutralizerWarning")
def test_an_endpoint_that_fails_stops_the_run_and_leaves_no_mark(pope, fake, lqcd_eval, endpoint, tmp_path, use):
    command = *pope, "--limit", 2, *use.split(), *endpoint.flags
    endpoint.reply = lambda _: "Perhaps."
    lqcd_eval(*command, out=tmp_path / "whole")

    endpoint.status = 400
    assert "returned HTTP 400" in lqcd_eval(*command, status=1).err
    endpoint.status, endpoint.chats = 200, []
    lqcd_eval(*command)
    assert endpoint.chats
    assert stored_answers(tmp_path / "out") == stored_answers(tmp_path / "whole")
