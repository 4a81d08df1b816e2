package cpu

import "cosmos/internal/ml/tensor"

func (s blockSum) at(row, col int) (sum float32) {
	for _, t := range s.terms[:s.count] {
		if row < s.rows && t.row+row < s.of.rows {
			sum += t.sign * s.of.at(t.row+row, t.col+col)
		}
	}
	return sum
}

func (portable) sumStrips(strips []byte, s blockSum) {
	dense(strips, tensor.F32, roundUp(s.rows, portableRows), s.cols).fill(s.at)
}

func (portable) sumPanels(b panels, s blockSum) { fillPanels(b, s.at) }

func (portable) multiplyInto(c blockSum, strips []byte, b panels, _ blockSum) {
	a, words, sums := tensor.Floats(strips), tensor.Floats(b.data), tensor.Floats(c.of.data)
	for row := 0; row < c.rows; row += portableRows {
		for col := 0; col < c.cols; col += portableCols {
			for i, x := range multiplyTile(a[row*b.depth:], a[(row+1)*b.depth:], words[col*b.depth:][:b.depth*portableCols]) {
				for _, t := range c.terms[:c.count] {
					if r := row + i/portableCols; r < c.rows && t.row+r < c.of.rows {
						sums[(t.row+r)*c.of.stride+t.col+col+i%portableCols] += t.sign * x
					}
				}
			}
		}
	}
}
