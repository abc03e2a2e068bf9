//! Decodes ([`RequestReader`]) and encodes ([`ResponseChunks`]) the gRPC messages of an ADS stream.
//!
//! tonic's codec would copy each response whole, and keep a buffer the size of the largest message
//! in either direction for as long as the stream lasts: megabytes for each proxy. Here a response
//! is assembled from the snapshot's already encoded bytes, only as fast as the proxy reads it.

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
use crate::snapshot::{Resource, ResourceType};

/// The size of a gRPC message prefix: one byte for the compression flag, and four for the length.
const PREFIX_BYTES: usize = 5;
/// Resources below this size are gathered into chunks of about this size.
const CHUNK_BYTES: usize = 16 << 10;
const VERSION_DIGITS: usize = 32;
/// The limit on a request's top-level fields. A reconnecting proxy lists each name twice. The size
/// limit is not enough, because a field of two bytes can take fifty bytes of memory once decoded.
const MAX_FIELDS: usize = 2 * MAX_NAMES;

/// Reads length-prefixed gRPC messages from a request body.
pub(super) struct RequestReader {
    body: Body,
    unread: Bytes,
    message: Vec<u8>,
}

impl RequestReader {
    pub fn new(body: Body) -> Self {
        Self { body, unread: Bytes::new(), message: Vec::new() }
    }

    /// Returns the next message, or `None` once the client has disconnected. Cancel safe.
    pub async fn next<M: Message + Default>(&mut self) -> Result<Option<M>, Status> {
        loop {
            let length = match self.message.first_chunk::<PREFIX_BYTES>() {
                None => 0,
                Some([0, length @ ..]) => u32::from_be_bytes(*length) as usize,
                Some(_) => return Err(Status::unimplemented("compression is not supported")),
            };
            if length > MAX_REQUEST_BYTES {
                return Err(Status::out_of_range(format!(
                    "a request is over {MAX_REQUEST_BYTES} bytes"
                )));
            }
            let missing = PREFIX_BYTES + length - self.message.len();
            if missing == 0 {
                return decode(&std::mem::take(&mut self.message)[PREFIX_BYTES..]).map(Some);
            }
            if self.unread.is_empty() {
                self.unread = Bytes::new();
                let Some(Ok(frame)) = self.body.frame().await else { return Ok(None) };
                self.unread = frame.into_data().unwrap_or_default();
            }
            self.message.put((&mut self.unread).take(missing));
        }
    }
}

/// Decodes `message`, after checking that it has at most [`MAX_FIELDS`] fields.
fn decode<M: Message + Default>(message: &[u8]) -> Result<M, Status> {
    let malformed = |error: prost::DecodeError| Status::invalid_argument(error.to_string());
    let mut rest = message;
    for _ in 0..=MAX_FIELDS {
        if rest.is_empty() {
            return M::decode(message).map_err(malformed);
        }
        let (field, wire_type) = decode_key(&mut rest).map_err(malformed)?;
        skip_field(wire_type, field, &mut rest, DecodeContext::default()).map_err(malformed)?;
    }
    Err(Status::out_of_range(format!("a request has over {MAX_FIELDS} entries")))
}

/// Iterates over the encoded bytes of one `DiscoveryResponse` or `DeltaDiscoveryResponse`.
pub(super) struct ResponseChunks {
    kind: ResourceType,
    is_delta: bool,
    /// The gRPC prefix and every field except `resources`.
    header: Vec<u8>,
    /// A large resource whose header was just returned. It is returned next, without a copy.
    large_resource: Option<Bytes>,
    resources: std::vec::IntoIter<Arc<Resource>>,
}

impl ResponseChunks {
    pub fn new(response: Response, is_delta: bool) -> Self {
        let Response { kind, nonce, version, resources, removed } = response;
        let mut header = vec![0; PREFIX_BYTES];
        if !is_delta {
            write_string_field(1, &version.to_string(), &mut header);
        }
        write_string_field(4, kind.url(), &mut header);
        write_string_field(5, &nonce.to_string(), &mut header);
        removed
            .iter()
            .filter(|_| is_delta)
            .for_each(|name| write_string_field(6, name, &mut header));
        let mut chunks =
            Self { kind, is_delta, header, large_resource: None, resources: resources.into_iter() };
        let entries = chunks.resources.as_slice().iter().map(|it| field_len(chunks.lengths(it).0));
        let length = chunks.header.len() - PREFIX_BYTES + entries.sum::<usize>();
        chunks.header[1..PREFIX_BYTES].copy_from_slice(&(length as u32).to_be_bytes());
        chunks
    }

    /// Returns the encoded lengths of an entry of `resources`, and of the `Any` in it. They differ
    /// only in delta, which wraps the `Any` in a `Resource` message.
    fn lengths(&self, resource: &Resource) -> (usize, usize) {
        let any = field_len(self.kind.url().len()) + field_len(resource.bytes.len());
        let wrapped = [VERSION_DIGITS, resource.name.len(), any].map(field_len).iter().sum();
        (if self.is_delta { wrapped } else { any }, any)
    }

    /// Writes an entry of `resources` up to the resource's own bytes, which come last.
    fn write_entry_header(&self, resource: &Resource, chunk: &mut Vec<u8>) {
        let (entry, any) = self.lengths(resource);
        write_field_header(2, entry, chunk);
        if self.is_delta {
            write_string_field(1, &resource.version.to_string(), chunk);
            write_string_field(3, &resource.name, chunk);
            write_field_header(2, any, chunk);
        }
        write_string_field(1, self.kind.url(), chunk);
        write_field_header(2, resource.bytes.len(), chunk);
    }
}

impl Iterator for ResponseChunks {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        if self.large_resource.is_some() {
            return self.large_resource.take();
        }
        let mut chunk = std::mem::take(&mut self.header);
        while chunk.len() < CHUNK_BYTES
            && self.large_resource.is_none()
            && let Some(resource) = self.resources.next()
        {
            self.write_entry_header(&resource, &mut chunk);
            match resource.bytes.len() < CHUNK_BYTES {
                true => chunk.extend_from_slice(&resource.bytes),
                false => self.large_resource = Some(resource.bytes.clone()),
            }
        }
        (!chunk.is_empty()).then(|| chunk.into())
    }
}

fn field_len(content: usize) -> usize {
    1 + encoded_len_varint(content as u64) + content
}

fn write_field_header(field: u32, length: usize, into: &mut Vec<u8>) {
    encode_key(field, WireType::LengthDelimited, into);
    encode_varint(length as u64, into);
}

fn write_string_field(field: u32, text: &str, into: &mut Vec<u8>) {
    write_field_header(field, text.len(), into);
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
        let sizes = [0, 1, 127, 128, CHUNK_BYTES - 1, CHUNK_BYTES, 5 * CHUNK_BYTES, 3];
        let resources = Vec::from(
            sizes.map(|size| Resource::new(format!("r{size}").into(), vec![7; size], vec![])),
        );
        let response = Response {
            kind: ResourceType::Routes,
            nonce: 9,
            version: Version::default(),
            resources: resources.clone(),
            removed: vec!["old".into()],
        };
        (resources, ResponseChunks::new(response, is_delta).flatten().collect())
    }

    fn reader(bytes: &[u8], piece: usize) -> RequestReader {
        let frames = Vec::from_iter(
            bytes.chunks(piece).map(|it| Ok::<_, Status>(Frame::data(Bytes::copy_from_slice(it)))),
        );
        RequestReader::new(Body::new(http_body_util::StreamBody::new(tokio_stream::iter(frames))))
    }

    #[tokio::test]
    async fn what_is_written_is_read_back_in_pieces_of_any_size() {
        for piece in [3, 1000, 1 << 20] {
            let (resources, delta) = sample(true);
            let mut reader = reader(&[delta, sample(false).1].concat(), piece);
            let delta: DeltaDiscoveryResponse = reader.next().await.unwrap().unwrap();
            let sotw: DiscoveryResponse = reader.next().await.unwrap().unwrap();
            assert_eq!(
                (&*delta.nonce, &*delta.type_url, &*delta.removed_resources[0]),
                ("9", ResourceType::Routes.url(), "old")
            );
            assert_eq!((delta.resources.len(), sotw.resources.len()), (8, 8));
            for ((sent, delta), sotw) in resources.iter().zip(delta.resources).zip(sotw.resources) {
                assert_eq!(
                    (delta.name, delta.version),
                    (sent.name.to_string(), sent.version.to_string())
                );
                assert!(sotw.value == sent.bytes && delta.resource == Some(sotw));
            }
            assert!(reader.next::<DiscoveryResponse>().await.unwrap().is_none());
        }
    }

    #[tokio::test]
    async fn a_compressed_oversized_or_malformed_request_is_an_error() {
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
