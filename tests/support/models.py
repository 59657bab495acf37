"""Tiny random models in folders, as their publishers would save them."""

from support import require

WORDS = ["good", "fine", "nice", "bad", "awful", "dull", "the", "food", "was", "we", "it", "so"]
WORDS += ["very", "not"]
_LAYERS = {"num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 24}


def save_model(folder, kind, sizes, **how):
    torch, kind = require("torch"), getattr(require("transformers"), kind)
    torch.manual_seed(0)
    model = kind(kind.config_class(**sizes)).eval()
    for each in model.parameters():
        each.data += 0.2 * torch.randn_like(each)
    model.save_pretrained(folder, **how)
    return model


def tiny_bert(folder, positions=40):
    """The model and its tokenizer."""
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

    ids = {word: at for at, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS])}
    sizes = {"vocab_size": len(ids), "max_position_embeddings": positions, "hidden_size": 16}
    model = save_model(folder, "BertModel", sizes | _LAYERS)
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.save(f"{folder}/tokenizer.json")
    return model, tokenizer


def tiny_image_model(folder, kind="Dinov2Model"):
    return save_model(folder, kind, {"hidden_size": 8, "image_size": 16, "patch_size": 4} | _LAYERS)


def tiny_whisper(folder):
    sizes = {"d_model": 12, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 16}
    sizes |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "decoder_ffn_dim": 8}
    sizes |= dict.fromkeys(
        ("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 0
    )
    return save_model(folder, "WhisperModel", sizes | {"vocab_size": 4})


def tiny_bolt(folder):
    """A random Chronos-Bolt. Its heads are together wider than its tokens."""
    torch, kind = require("torch"), require("chronos.chronos_bolt").ChronosBoltModelForForecasting
    series = {"context_length": 1024, "prediction_length": 5, "use_reg_token": True}
    series |= {"input_patch_size": 16, "input_patch_stride": 16}
    series |= {"quantiles": [at / 10 for at in range(1, 10)]}
    sizes = {"d_model": 12, "d_kv": 8, "d_ff": 20, "num_heads": 2, "num_layers": 2}
    sizes |= {"num_decoder_layers": 3, "relative_attention_max_distance": 40}
    named = {"chronos_pipeline_class": "ChronosBoltPipeline", "decoder_start_token_id": 0}
    torch.manual_seed(0)
    model = kind(kind.config_class(chronos_config=series, **sizes, **named)).eval()
    for each in model.parameters():
        each.data = 0.3 * torch.randn_like(each) + (each.ndim == 1)
    model.save_pretrained(folder)
    return model
