//! The stored form of an image: a header with the version, the fields, and a checksum.

use super::{Image, KernelInfo, ParamInfo, Replay};

const HEADER: &[u8] = b"beamfence image 2\n";

/// FNV-1a. The driver trusts a cubin's contents, so a damaged one must never reach it.
pub(super) fn checksum(bytes: &[u8]) -> u64 {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, step)
}

impl Image {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Writer(HEADER.to_vec());
        out.bytes(&self.plain);
        out.number(self.wrapped.len());
        self.wrapped.iter().for_each(|module| out.bytes(module));
        out.number(self.kernels.len());
        for kernel in &self.kernels {
            out.bytes(kernel.name.as_bytes());
            out.bytes(kernel.symbol.as_bytes());
            out.number(kernel.params.len());
            for param in &kernel.params {
                param.to_words().into_iter().for_each(|word| out.number(word as usize));
            }
            out.number(kernel.cooperative.into());
            let (module, text) = match &kernel.replay {
                Ok(replay) => (replay.module + 1, &replay.symbol),
                Err(reason) => (0, reason),
            };
            out.number(module);
            out.bytes(text.as_bytes());
        }
        let sum = checksum(&out.0);
        out.0.extend(sum.to_le_bytes());
        out.0
    }

    /// `None` if the bytes are damaged, cut short, or of another version.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (body, sum) = bytes.split_last_chunk()?;
        let mut input = Reader(body.strip_prefix(HEADER)?);
        if checksum(body) != u64::from_le_bytes(*sum) {
            return None;
        }
        let plain = input.bytes()?;
        let wrapped = input.list(Reader::bytes)?;
        let kernels = input.list(|input| {
            let (name, symbol) = (input.text()?, input.text()?);
            let params = input.list(|input| {
                let mut word = || u32::try_from(input.number()?).ok();
                ParamInfo::from_words([word()?, word()?, word()?, word()?])
            })?;
            let cooperative = input.number()? != 0;
            let replay = match (input.number()?.checked_sub(1), input.text()?) {
                (None, reason) => Err(reason),
                (Some(module), symbol) if module < wrapped.len() => Ok(Replay { module, symbol }),
                _ => return None,
            };
            Some(KernelInfo { name, symbol, params, cooperative, replay })
        })?;
        input.0.is_empty().then_some(Self { plain, wrapped, kernels })
    }
}

struct Writer(Vec<u8>);

impl Writer {
    fn number(&mut self, number: usize) {
        self.0.extend((number as u64).to_le_bytes());
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len());
        self.0.extend_from_slice(bytes);
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn number(&mut self) -> Option<usize> {
        let (number, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        u64::from_le_bytes(*number).try_into().ok()
    }

    fn bytes(&mut self) -> Option<Vec<u8>> {
        let length = self.number()?;
        self.0.split_off(..length).map(<[u8]>::to_vec)
    }

    fn text(&mut self) -> Option<String> {
        String::from_utf8(self.bytes()?).ok()
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.number()?).map(|_| item(self)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::Class;
    use super::*;

    #[test]
    fn an_image_survives_storage_and_any_damage_is_noticed() {
        let params = vec![ParamInfo {
            class: Class::Pointer,
            size: 8,
            align: 8,
            pointee_size: 4,
            pointee: Class::Float,
        }];
        let kernel = |replay| KernelInfo {
            name: "fit<4>".into(),
            symbol: "_Z3fit".into(),
            params: params.clone(),
            cooperative: true,
            replay,
        };
        let replay = Replay { module: 0, symbol: "fit_4_replay".into() };
        let kernels = vec![kernel(Ok(replay)), kernel(Err("why".into()))];
        let image = Image { plain: vec![1, 2, 3], wrapped: vec![vec![4, 5]], kernels };
        let bytes = image.to_bytes();
        assert_eq!(Image::from_bytes(&bytes), Some(image));
        for at in 0..bytes.len() {
            assert_eq!(Image::from_bytes(&bytes[..at]), None);
            let mut damaged = bytes.clone();
            damaged[at] ^= 1;
            assert_eq!(Image::from_bytes(&damaged), None);
        }
    }
}
