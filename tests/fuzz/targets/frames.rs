//! A stream gives the same frames whatever the size of its reads.

#![no_main]

use a2a_sidecar::agent::Decoder;

fn frames(
    mut decoder: Decoder,
    stream: &[u8],
    read_size: usize,
) -> Vec<(Option<Vec<u8>>, Vec<u8>)> {
    let mut frames = Vec::new();
    for read in stream.chunks(read_size).map(Some).chain([None]) {
        match read {
            Some(read) => decoder.push(read),
            None => decoder.finish(),
        }
        frames.extend(
            std::iter::from_fn(|| decoder.next_frame())
                .map(|frame| (frame.event.map(Vec::from), frame.bytes.into())),
        );
    }
    frames
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&size, stream)) = input.split_first() else { return };
    for decoder in [Decoder::sse, Decoder::ndjson] {
        assert_eq!(
            frames(decoder(), stream, usize::from(size) + 1),
            frames(decoder(), stream, usize::MAX)
        );
    }
});
