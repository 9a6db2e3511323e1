"""The threat and pawn-pair inputs of Stockfish's newest nets, for the workload `nnue-threats`.

A piece is (0 for the side's own or 1 for the opponent's, its type), and the types P N B R Q K count from 0.
"""
from collections.abc import Iterator
from itertools import combinations

import chess

Piece = tuple[int, int]

PAWN, KNIGHT, BISHOP, ROOK, QUEEN = range(5)
VICTIMS = {PAWN: [KNIGHT, ROOK],
           KNIGHT: [PAWN, KNIGHT, BISHOP, ROOK, QUEEN],
           BISHOP: [PAWN, KNIGHT, BISHOP, ROOK],
           ROOK: [PAWN, KNIGHT, BISHOP, ROOK],
           QUEEN: [PAWN, KNIGHT, BISHOP, ROOK, QUEEN]}


def empty_board_attacks(theirs: int, kind: int) -> Iterator[tuple[int, int]]:
    """Every (from, to) of a lone piece, in rising order."""
    for origin in range(8, 56) if kind == PAWN else range(64):
        board = chess.BaseBoard.empty()
        board.set_piece_at(origin, chess.Piece(kind + 1, not theirs))
        yield from ((origin, target) for target in board.attacks(origin))


def number_threats() -> dict[tuple[Piece, Piece, int, int], int]:
    """The index of each (attacker, victim, from, to)."""
    in_order = []
    for attacker in ((theirs, kind) for theirs in (0, 1) for kind in VICTIMS):
        attacks = list(empty_board_attacks(*attacker))
        for victim in ((theirs, kind) for theirs in (0, 1) for kind in VICTIMS[attacker[1]]):
            in_order += [(attacker, victim, origin, target) for origin, target in attacks]
    return {threat: index for index, threat in enumerate(in_order)}


THREAT_INDEX = number_threats()


def active_inputs(fen: str, of_mover: bool) -> list[int]:
    """The threats as one side sees them, and then its pawn pairs, whose indices follow those of all threats."""
    # The side's own pieces become White's, with the king on the files a to d.
    board = chess.Board(fen)
    if (board.turn == chess.WHITE) != of_mover:
        board = board.mirror()
    if board.pieces_mask(chess.KING, chess.WHITE) & (chess.BB_FILE_E | chess.BB_FILE_F | chess.BB_FILE_G | chess.BB_FILE_H):
        board = board.transform(chess.flip_horizontal)
    on = {square: (int(piece.color == chess.BLACK), piece.piece_type - 1) for square, piece in board.piece_map().items()}

    threats = []
    for origin, attacker in on.items():
        for target in board.attacks(origin) & board.occupied:
            threat = attacker, on[target], origin, target
            is_counted_from_other_end = attacker[1] == on[target][1] and origin < target
            if threat in THREAT_INDEX and not is_counted_from_other_end:
                threats.append(THREAT_INDEX[threat])

    pawns = sorted(48 * theirs + square - 8 for square, (theirs, kind) in on.items() if kind == PAWN)
    pairs = [high * (high - 1) // 2 + low for low, high in combinations(pawns, 2) if abs(low % 8 - high % 8) <= 1]
    return sorted(threats) + [len(THREAT_INDEX) + pair for pair in sorted(pairs)]
