import pytest
import torch
from PIL import Image

import rowfeed as rf

pytestmark = pytest.mark.trainers


@pytest.mark.parametrize("others", [{"drop": "title"}, {"text": "title"}], ids=["alone", "beside text"])
@pytest.mark.parametrize("name", ["ViT", "CLIP"])
def test_a_model_that_takes_pixel_values_trains(tmp_path, name, others):
    import transformers

    for colour in ("red", "blue"):
        Image.new("RGB", (20, 20), colour).save(tmp_path / f"{colour}.png")
    (tmp_path / "rows.csv").write_text("photo,title,y\n" + "red.png,a hut,warm\nblue.png,a hut,cold\n" * 16)
    data = rf.read_csv(tmp_path / "rows.csv", image="photo", label="y", size=16, **others)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"image_size": 16, "patch_size": 8}
    config = (
        transformers.ViTConfig(**sizes) if name == "ViT" else transformers.CLIPConfig(vision_config=sizes)
    )
    torch.manual_seed(0)
    model = getattr(transformers, f"{name}ForImageClassification")(config)
    rf.fit(model, data, epochs=4, batch_size=8, learning_rate=0.01, verbose=False)
    assert rf.evaluate(model, data)["accuracy"] == 1
