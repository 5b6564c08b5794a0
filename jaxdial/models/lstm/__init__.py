"""The paper's LSTM encoder-decoder: its network, its text and its folder."""
