//! The gRPC messages of an ADS stream.
//!
//! tonic would copy each response whole, and keep a buffer the size of the largest message in
//! either direction for as long as the stream lasts: megabytes for each proxy. Here a response is
//! put together from the snapshot's own bytes, as fast as the proxy reads it.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use http_body_util::BodyExt;
use prost::{
    Message,
    encoding::{
        DecodeContext, WireType, decode_key, encode_key, encode_varint, encoded_len_varint,
        skip_field,
    },
};
use tonic::{Status, body::Body};

use super::{message::Response, service::MAX_REQUEST_BYTES, stream::MAX_NAMES};
use crate::snapshot::{Resource, Type};

/// A flag for compression, and the length.
const PREFIX: usize = 5;
/// Resources below this size are gathered into chunks of about this size.
const CHUNK: usize = 16 << 10;
const VERSION_DIGITS: usize = 32;
/// A reconnecting proxy lists each name twice. Two bytes of a request can decode to fifty.
const MAX_FIELDS: usize = 2 * MAX_NAMES;

pub(super) struct Requests {
    body: Body,
    unread: Bytes,
    message: Vec<u8>,
}

impl Requests {
    pub fn new(body: Body) -> Self {
        Self { body, unread: Bytes::new(), message: Vec::new() }
    }

    /// `None` once the client has gone. It is safe to cancel.
    pub async fn next<M: Message + Default>(&mut self) -> Result<Option<M>, Status> {
        loop {
            let length = match self.message.first_chunk::<PREFIX>() {
                None => 0,
                Some([0, length @ ..]) => u32::from_be_bytes(*length) as usize,
                Some(_) => return Err(Status::unimplemented("compression is not supported")),
            };
            if length > MAX_REQUEST_BYTES {
                return Err(Status::out_of_range(format!(
                    "a request is over {MAX_REQUEST_BYTES} bytes"
                )));
            }
            let lacking = PREFIX + length - self.message.len();
            if lacking == 0 {
                return decode(&std::mem::take(&mut self.message)[PREFIX..]).map(Some);
            }
            if self.unread.is_empty() {
                self.unread = Bytes::new();
                let Some(Ok(frame)) = self.body.frame().await else { return Ok(None) };
                self.unread = frame.into_data().unwrap_or_default();
            }
            self.message.put((&mut self.unread).take(lacking));
        }
    }
}

fn decode<M: Message + Default>(message: &[u8]) -> Result<M, Status> {
    let garbled = |error: prost::DecodeError| Status::invalid_argument(error.to_string());
    let mut rest = message;
    for _ in 0..=MAX_FIELDS {
        if rest.is_empty() {
            return M::decode(message).map_err(garbled);
        }
        let (field, wire_type) = decode_key(&mut rest).map_err(garbled)?;
        skip_field(wire_type, field, &mut rest, DecodeContext::default()).map_err(garbled)?;
    }
    Err(Status::out_of_range(format!("a request has over {MAX_FIELDS} entries")))
}

/// The bytes of one `DiscoveryResponse` or `DeltaDiscoveryResponse`.
pub(super) struct Chunks {
    kind: Type,
    is_delta: bool,
    start: Vec<u8>,
    large: Option<Bytes>,
    resources: std::vec::IntoIter<Arc<Resource>>,
}

impl Chunks {
    pub fn new(response: Response, is_delta: bool) -> Self {
        let Response { kind, nonce, version, resources, removed } = response;
        let mut start = vec![0; PREFIX];
        if !is_delta {
            text(1, &version.to_string(), &mut start);
        }
        text(4, kind.url(), &mut start);
        text(5, &nonce.to_string(), &mut start);
        removed.iter().filter(|_| is_delta).for_each(|name| text(6, name, &mut start));
        let mut chunks =
            Self { kind, is_delta, start, large: None, resources: resources.into_iter() };
        let entries = chunks.resources.as_slice().iter().map(|it| field_len(chunks.lengths(it).0));
        let length = chunks.start.len() - PREFIX + entries.sum::<usize>();
        chunks.start[1..PREFIX].copy_from_slice(&(length as u32).to_be_bytes());
        chunks
    }

    /// Those of an entry of `resources`, and of its `Any`. Only delta has something around that.
    fn lengths(&self, resource: &Resource) -> (usize, usize) {
        let any = field_len(self.kind.url().len()) + field_len(resource.bytes.len());
        let wrapped = [VERSION_DIGITS, resource.name.len(), any].map(field_len).iter().sum();
        (if self.is_delta { wrapped } else { any }, any)
    }

    /// All of an entry but the resource's bytes, which come last.
    fn lead_in(&self, resource: &Resource, chunk: &mut Vec<u8>) {
        let (entry, any) = self.lengths(resource);
        open(2, entry, chunk);
        if self.is_delta {
            text(1, &resource.version.to_string(), chunk);
            text(3, &resource.name, chunk);
            open(2, any, chunk);
        }
        text(1, self.kind.url(), chunk);
        open(2, resource.bytes.len(), chunk);
    }
}

impl Iterator for Chunks {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        if self.large.is_some() {
            return self.large.take();
        }
        let mut chunk = std::mem::take(&mut self.start);
        while chunk.len() < CHUNK
            && self.large.is_none()
            && let Some(resource) = self.resources.next()
        {
            self.lead_in(&resource, &mut chunk);
            match resource.bytes.len() < CHUNK {
                true => chunk.extend_from_slice(&resource.bytes),
                false => self.large = Some(resource.bytes.clone()),
            }
        }
        (!chunk.is_empty()).then(|| chunk.into())
    }
}

fn field_len(content: usize) -> usize {
    1 + encoded_len_varint(content as u64) + content
}

fn open(field: u32, length: usize, into: &mut Vec<u8>) {
    encode_key(field, WireType::LengthDelimited, into);
    encode_varint(length as u64, into);
}

fn text(field: u32, text: &str, into: &mut Vec<u8>) {
    open(field, text.len(), into);
    into.extend_from_slice(text.as_bytes());
}

#[cfg(test)]
mod tests {
    use envoy_types::pb::envoy::service::discovery::v3::{
        DeltaDiscoveryResponse, DiscoveryResponse,
    };
    use hyper::body::Frame;

    use super::*;
    use crate::snapshot::Version;

    fn sample(is_delta: bool) -> (Vec<Arc<Resource>>, Vec<u8>) {
        let sizes = [0, 1, 127, 128, CHUNK - 1, CHUNK, 5 * CHUNK, 3];
        let resources = Vec::from(
            sizes.map(|size| Resource::new(format!("r{size}").into(), vec![7; size], vec![])),
        );
        let response = Response {
            kind: Type::Routes,
            nonce: 9,
            version: Version::default(),
            resources: resources.clone(),
            removed: vec!["old".into()],
        };
        (resources, Chunks::new(response, is_delta).flatten().collect())
    }

    fn reader(bytes: &[u8], piece: usize) -> Requests {
        let frames = Vec::from_iter(
            bytes.chunks(piece).map(|it| Ok::<_, Status>(Frame::data(Bytes::copy_from_slice(it)))),
        );
        Requests::new(Body::new(http_body_util::StreamBody::new(tokio_stream::iter(frames))))
    }

    #[tokio::test]
    async fn what_is_written_is_read_back_in_pieces_of_any_size() {
        for piece in [3, 1000, 1 << 20] {
            let (resources, delta) = sample(true);
            let mut reader = reader(&[delta, sample(false).1].concat(), piece);
            let delta: DeltaDiscoveryResponse = reader.next().await.unwrap().unwrap();
            let world: DiscoveryResponse = reader.next().await.unwrap().unwrap();
            assert_eq!(
                (&*delta.nonce, &*delta.type_url, &*delta.removed_resources[0]),
                ("9", Type::Routes.url(), "old")
            );
            assert_eq!((delta.resources.len(), world.resources.len()), (8, 8));
            for ((sent, delta), world) in resources.iter().zip(delta.resources).zip(world.resources)
            {
                assert_eq!(
                    (delta.name, delta.version),
                    (sent.name.to_string(), sent.version.to_string())
                );
                assert!(world.value == sent.bytes && delta.resource == Some(world));
            }
            assert!(reader.next::<DiscoveryResponse>().await.unwrap().is_none());
        }
    }

    #[tokio::test]
    async fn a_request_that_is_compressed_huge_or_garbled_is_refused() {
        use tonic::Code::*;
        let empty_entries = [2 << 3 | 2, 0].repeat(MAX_FIELDS + 1);
        let crowded =
            [&[0], &(empty_entries.len() as u32).to_be_bytes()[..], &empty_entries].concat();
        let cases: [(&[u8], _); 4] = [
            (&crowded, OutOfRange),
            (&[1, 0, 0, 0, 0], Unimplemented),
            (&[0, 255, 0, 0, 0], OutOfRange),
            (&[0, 0, 0, 0, 1, 255], InvalidArgument),
        ];
        for (bytes, code) in cases {
            assert_eq!(
                reader(bytes, 9000).next::<DiscoveryResponse>().await.unwrap_err().code(),
                code
            );
        }
    }
}
