from harness.runs import environment


def test_the_same_brand_with_wider_vectors_is_other_hardware(monkeypatch):
    monkeypatch.setattr(environment.cpuinfo, "get_cpu_info", lambda: {"brand_raw": "AMD EPYC"})
    monkeypatch.setattr(environment, "_processor", environment._processor.__wrapped__)
    for width, name in [(4, "AMD EPYC"), (8, "AMD EPYC with AVX-512")]:
        monkeypatch.setattr(environment, "vector_width", lambda width=width: width)
        assert environment.hardware("cpu").split(", ")[0] == name
