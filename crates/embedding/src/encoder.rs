//! A BERT or RoBERTa encoder, on the matrix and vector kernels of `rten`.

use anyhow::ensure;
use rten_gemm::{BiasVector, GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix};
use rten_simd::{SimdOp, SimdUnaryOp};
use rten_tensor::NdTensorView;
use rten_vecmath::{Gelu, Normalize, NormalizeOptions, Softmax, Sum, SumSquareSub};
use serde::Deserialize;

use crate::weights::Weights;

/// The members of `config.json` that the encoder needs.
#[derive(Deserialize)]
pub(crate) struct EncoderConfig {
    model_type: String,
    #[serde(default)]
    pad_token_id: usize,
    pub hidden_size: usize,
    hidden_act: String,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    layer_norm_eps: f32,
}

pub(crate) struct Encoder {
    pub config: EncoderConfig,
    /// The embedding tables stay in the file, because they are most of it and a text needs few of their rows.
    weights: Weights,
    embedding_norm: LayerNorm,
    layers: Vec<Layer>,
}

struct Layer {
    /// The projections to queries, keys and values.
    projections: [Linear; 3],
    attention_output: Linear,
    attention_norm: LayerNorm,
    intermediate: Linear,
    output: Linear,
    output_norm: LayerNorm,
}

struct Linear {
    weight: PackedBMatrix<f32>,
    bias: Vec<f32>,
    input_size: usize,
}

struct LayerNorm {
    weight: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl Encoder {
    pub fn load(config: EncoderConfig, weights: Weights) -> anyhow::Result<Self> {
        let EncoderConfig { hidden_size: size, intermediate_size, num_attention_heads, .. } = config;
        ensure!(config.hidden_act == "gelu", "its activation is not gelu");
        ensure!(size > 0 && size.is_multiple_of(num_attention_heads), "its number of heads is invalid");
        let gemm = GemmExecutor::<f32>::new();
        let load_linear = |name: &str, input_size: usize, output_size: usize| -> anyhow::Result<_> {
            let weight = weights.read(&format!("{name}.weight"), 0..input_size * output_size)?;
            let matrix = NdTensorView::from_data([output_size, input_size], weight.as_slice());
            let bias = weights.read(&format!("{name}.bias"), 0..output_size)?;
            Ok(Linear { weight: gemm.prepack_b(matrix.transposed()), bias, input_size })
        };
        let load_norm = |name: &str| -> anyhow::Result<_> {
            let read = |part| weights.read(&format!("{name}.LayerNorm.{part}"), 0..size);
            Ok(LayerNorm { weight: read("weight")?, bias: read("bias")?, epsilon: config.layer_norm_eps })
        };
        let load_layer = |index| -> anyhow::Result<_> {
            let name = format!("encoder.layer.{index}");
            let load_projection = |part| load_linear(&format!("{name}.attention.self.{part}"), size, size);
            Ok(Layer {
                projections: [load_projection("query")?, load_projection("key")?, load_projection("value")?],
                attention_output: load_linear(&format!("{name}.attention.output.dense"), size, size)?,
                attention_norm: load_norm(&format!("{name}.attention.output"))?,
                intermediate: load_linear(&format!("{name}.intermediate.dense"), size, intermediate_size)?,
                output: load_linear(&format!("{name}.output.dense"), intermediate_size, size)?,
                output_norm: load_norm(&format!("{name}.output"))?,
            })
        };
        let layers = (0..config.num_hidden_layers).map(load_layer).collect::<Result<_, _>>()?;
        Ok(Self { embedding_norm: load_norm("embeddings")?, config, weights, layers })
    }

    /// Returns a row of `hidden_size` values for each token of each text, or with `is_first_only` for its first
    /// token. The texts share the passes over the weights, which take most of a short text's time.
    pub fn encode(&self, texts: &[&[u32]], is_first_only: bool) -> anyhow::Result<Vec<f32>> {
        let (size, gemm) = (self.config.hidden_size, GemmExecutor::<f32>::new());
        let read_rows = |name, start: usize, count: usize| {
            self.weights
                .read(&format!("embeddings.{name}_embeddings.weight"), start * size..(start + count) * size)
        };
        let first_position =
            if self.config.model_type == "roberta" { self.config.pad_token_id + 1 } else { 0 };
        let (token_type, mut states) = (read_rows("token_type", 0, 1)?, Vec::new());
        for token_ids in texts {
            for (position, &id) in
                read_rows("position", first_position, token_ids.len())?.chunks(size).zip(*token_ids)
            {
                let word = read_rows("word", id as usize, 1)?;
                states.extend(
                    position
                        .iter()
                        .zip(word)
                        .zip(&token_type)
                        .map(|((position, word), kind)| position + word + kind),
                );
            }
        }
        self.embedding_norm.apply(&mut states);
        for (index, layer) in self.layers.iter().enumerate() {
            let [queries, keys, values] = layer.projections.each_ref().map(|it| it.apply(&gemm, &states));
            let (projected, mut context) = ([queries?, keys?, values?], Vec::with_capacity(states.len()));
            for token_ids in texts {
                let range = context.len()..context.len() + token_ids.len() * size;
                context.extend(self.attend(&gemm, projected.each_ref().map(|data| &data[range.clone()]))?);
            }
            if is_first_only && index + 1 == self.layers.len() {
                (states, context) =
                    (select_first_rows(&states, texts, size), select_first_rows(&context, texts, size));
            }
            layer.attention_output.add_product(&gemm, &context, &mut states)?;
            layer.attention_norm.apply(&mut states);
            let mut intermediate = layer.intermediate.apply(&gemm, &states)?;
            Gelu {}.map_mut(&mut intermediate);
            layer.output.add_product(&gemm, &intermediate, &mut states)?;
            layer.output_norm.apply(&mut states);
        }
        Ok(states)
    }

    /// `projected` has the queries, keys and values of one text.
    fn attend(&self, gemm: &GemmExecutor, projected: [&[f32]; 3]) -> anyhow::Result<Vec<f32>> {
        let (size, head_count) = (self.config.hidden_size, self.config.num_attention_heads);
        let (length, head_size) = (projected[0].len() / size, size / head_count);
        let (mut context, mut scores) = (vec![0.0; length * size], vec![0.0; length * length]);
        let mut head_output = vec![0.0; length * head_size];
        for head in 0..head_count {
            let columns = head * head_size..(head + 1) * head_size;
            let matrices = projected.map(|data| NdTensorView::from_data([length, size], data));
            let [queries, keys, values] = matrices.map(|matrix| matrix.slice((.., columns.clone())));
            let options = GemmOptions { alpha: (head_size as f32).sqrt().recip(), ..GemmOptions::default() };
            gemm.gemm(
                &mut scores,
                GemmInputA::Unpacked(queries),
                GemmInputB::Unpacked(keys.transposed()),
                options,
            )?;
            scores.chunks_mut(length).for_each(|row| _ = Softmax::new_mut(row).dispatch());
            let weights = GemmInputA::Unpacked(NdTensorView::from_data([length, length], scores.as_slice()));
            gemm.gemm(&mut head_output, weights, GemmInputB::Unpacked(values), GemmOptions::default())?;
            for (row, output) in context.chunks_mut(size).zip(head_output.chunks(head_size)) {
                row[columns.clone()].copy_from_slice(output);
            }
        }
        Ok(context)
    }
}

fn select_first_rows(matrix: &[f32], texts: &[&[u32]], row_size: usize) -> Vec<f32> {
    let starts =
        texts.iter().scan(0, |next, ids| Some(std::mem::replace(next, *next + ids.len() * row_size)));
    starts.flat_map(|start| &matrix[start..start + row_size]).copied().collect()
}

impl Linear {
    fn apply(&self, gemm: &GemmExecutor, input: &[f32]) -> anyhow::Result<Vec<f32>> {
        let mut output = vec![0.0; input.len() / self.input_size * self.bias.len()];
        self.add_product(gemm, input, &mut output).map(|()| output)
    }

    fn add_product(&self, gemm: &GemmExecutor, input: &[f32], output: &mut [f32]) -> anyhow::Result<()> {
        let input = NdTensorView::from_data([input.len() / self.input_size, self.input_size], input);
        let options =
            GemmOptions { beta: 1.0, bias: Some(BiasVector::Row(&self.bias)), ..GemmOptions::default() };
        Ok(gemm.gemm(output, GemmInputA::Unpacked(input), GemmInputB::Packed(&self.weight), options)?)
    }
}

impl LayerNorm {
    fn apply(&self, states: &mut [f32]) {
        for row in states.chunks_mut(self.bias.len()) {
            let mean = Sum::new(row).dispatch() / row.len() as f32;
            let variance = SumSquareSub::new(row, mean).dispatch() / row.len() as f32;
            let options = NormalizeOptions {
                pre_scale_bias: mean,
                scale: (variance + self.epsilon).sqrt().recip(),
                element_scale: Some(&self.weight),
                element_bias: Some(&self.bias),
                bias: 0.0,
            };
            Normalize::new_mut(row, options).dispatch();
        }
    }
}
