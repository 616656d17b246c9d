//! gRPC's protobuf codec, with a look at the length of a message's lists before it is decoded.

use std::sync::OnceLock;

use prost::bytes::Buf;
use prost::encoding::{DecodeContext, decode_key, skip_field};
use prost::{Message, Name};
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder};
use tonic_prost::{ProstCodec, ProstDecoder, ProstEncoder};

use crate::footprint;
use crate::limits::most_fields;

/// A message up to this size is decoded with no claim.
const SMALL_MESSAGE: usize = 16 << 10;

type Claim = fn(u64) -> Result<(), Status>;

static CLAIM: OnceLock<Claim> = OnceLock::new();

/// From now on, the memory that a large message will take is claimed before it is decoded. The
/// generated code makes each codec itself, so this cannot be given to one.
pub fn guard_decoding(claim: Claim) {
    CLAIM.get_or_init(|| claim);
}

pub(crate) struct Bounded<Inner>(Inner);

pub(crate) type BoundedCodec<Out, In> = Bounded<ProstCodec<Out, In>>;

impl<Inner: Default> Default for Bounded<Inner> {
    fn default() -> Self {
        Self(Inner::default())
    }
}

impl<Out: Message + 'static, In: Name + Default + 'static> Codec for BoundedCodec<Out, In> {
    type Encode = Out;
    type Decode = In;
    type Encoder = ProstEncoder<Out>;
    type Decoder = Bounded<ProstDecoder<In>>;

    fn encoder(&mut self) -> Self::Encoder {
        self.0.encoder()
    }

    fn decoder(&mut self) -> Self::Decoder {
        Bounded(self.0.decoder())
    }
}

impl<In: Name + Default + 'static> Decoder for Bounded<ProstDecoder<In>> {
    type Item = In;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<In>, Status> {
        // An empty string takes two bytes to send and 24 to hold.
        let mut rest = buffer.chunk();
        let mut skip = || {
            decode_key(&mut rest)
                .and_then(|(tag, kind)| skip_field(kind, tag, &mut rest, DecodeContext::default()))
        };
        let most = most_fields::<In>();
        if (0..=most).all(|_| skip().is_ok()) {
            return Err(Status::out_of_range(format!(
                "the message's lists hold more than the limit of {most} items"
            )));
        }
        if let Some(claim) = CLAIM.get().filter(|_| buffer.remaining() > SMALL_MESSAGE) {
            claim(footprint::of_protobuf::<In>(buffer.chunk()))?;
        }
        self.0.decode(buffer)
    }
}
