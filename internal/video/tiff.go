package video

// Both TIFF decoders ignore some tags, and then give wrong pixels with no error. The numbers are those of TIFF 6.0.

func (m metadata) isFax() bool {
	compression := m.number("Compression")
	return compression >= 2 && compression <= 4
}

func (m metadata) bitsReversed() bool { return m.number("FillOrder") == 2 && !m.isFax() }

// misreadByGo reports whether a TIFF file has separate planes or reversed bits.
func (m metadata) misreadByGo() bool {
	return m.number("PlanarConfiguration") == 2 && m.number("SamplesPerPixel") > 1 || m.bitsReversed()
}

// misreadByFFmpeg names the feature of a TIFF file that ffmpeg gets wrong, if there is one.
func (m metadata) misreadByFFmpeg() string {
	const palette, straightAlpha = 3, 2
	compression, colours := m.number("Compression"), m.number("PhotometricInterpretation")
	_, extra := m.tags["ExtraSamples"]
	switch {
	case compression == 6 || compression == 7:
		return "JPEG compression"
	case colours > palette:
		return "CMYK, YCbCr or Lab colours"
	case m.number("SampleFormat") > 1:
		return "signed or floating-point samples"
	case extra && (colours == palette || m.number("ExtraSamples") != straightAlpha):
		return "premultiplied alpha or extra channels"
	case m.number("TileWidth") > 0:
		return "tiles in separate planes or of a rare kind"
	case m.bitsReversed() && m.number("BitsPerSample") < 8:
		return "reversed bits in small samples"
	}
	return ""
}
