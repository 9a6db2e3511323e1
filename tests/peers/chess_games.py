#!/usr/bin/env python3
"""Writes the same games in each position format, with python-chess for the rules, and checks the executor's readers.

    chess_games.py FOLDER [--games N] [--seed N] [--engine stockfish] [--check build/lazuli]

Moves are random, with a taste for castling, en passant and promotion, and every other game is Chess960. With --engine
they are that engine's. tests/chess/games.* came from `--games 8 --seed 38 --plies 90`.
"""
import argparse
import random
import struct
import subprocess
from collections import Counter
from pathlib import Path

import chess
import chess.engine
import numpy as np
from safetensors.numpy import load_file
from workloads import features, pieces

SUFFIXES = {"text": "txt", "bulletformat": "bf", "viriformat": "vf", "binpack": "binpack", "plain": "plain"}


def kind_of(board, move):
    if board.is_castling(move):
        return "castle"
    return "en passant" if board.is_en_passant(move) else "promotion" if move.promotion else "plain"


def random_game(rng, number, plies):
    """Each position with its move and White's score, and White's result in half points."""
    board = chess.Board.from_chess960_pos(rng.randrange(960) if number % 2 else 518)
    entries = []
    while len(entries) < plies and (moves := list(board.legal_moves)):
        def weight(move):
            loses_rights = board.has_castling_rights(board.turn) and board.piece_type_at(move.from_square) in (chess.KING, chess.ROOK)
            if kind_of(board, move) != "plain":
                return 20
            return 0.05 if loses_rights else 2 if board.piece_type_at(move.from_square) == chess.PAWN else 1
        move = rng.choices(moves, [weight(move) for move in moves])[0]
        entries.append((board.copy(stack=False), move, rng.randint(*rng.choice([(-9, 9), (-900, 900), (-32000, 32000)]))))
        board.push(move)
    start = rng.randrange(min(len(entries), 40)) if number % 4 > 1 else 0
    return entries[start:], rng.randrange(3)


def engine_game(rng, engine, plies):
    board = chess.Board(chess960=True)
    while board.ply() < 6 and not board.is_game_over():
        board.push(rng.choice(list(board.legal_moves)))
    entries = []
    while len(entries) < plies and not board.is_game_over(claim_draw=True):
        played = engine.play(board, chess.engine.Limit(nodes=2000), info=chess.engine.INFO_SCORE)
        entries.append((board.copy(stack=False), played.move, played.info["score"].white().score(mate_score=30000)))
        board.push(played.move)
    return entries, {"1-0": 2, "0-1": 0}.get(board.result(claim_draw=True), 1)


def nibbles(board, code_of):
    codes = [code_of(square, board.piece_at(square)) for square in chess.SquareSet(board.occupied)]
    return sum(code << 4 * place for place, code in enumerate(codes)).to_bytes(16, "little")


def text(entries, result):
    return "".join(f"{board.fen()} | {score} | {result / 2}\n" for board, _, score in entries).encode()


def bulletformat(entries, result):
    out = b""
    for board, _, score in entries:
        seen = board if board.turn else board.mirror()
        out += struct.pack("<Q16shBBB3x", seen.occupied, nibbles(seen, lambda _, p: p.piece_type - 1 + 8 * (not p.color)),
                           score if board.turn else -score, result if board.turn else 2 - result,
                           seen.king(chess.WHITE), seen.king(chess.BLACK) ^ 56)
    return out


def viriformat(entries, result):
    first = entries[0][0]
    codes = nibbles(first, lambda s, p: (6 if first.clean_castling_rights() >> s & 1 else p.piece_type - 1) + 8 * (not p.color))
    out = struct.pack("<Q16sBBHhBx", first.occupied, codes, 128 * (not first.turn) + (first.ep_square or 64),
                      first.halfmove_clock, first.fullmove_number, 0, result)
    for board, move, score in entries:
        kind = ["plain", "en passant", "castle", "promotion"].index(kind_of(board, move))
        out += struct.pack("<Hh", move.from_square | move.to_square << 6 | (move.promotion or 2) - 2 << 12 | kind << 14, score)
    return out + bytes(4)


def zigzag(value):
    value = (value + 32768) % 65536 - 32768
    return 2 * value if value >= 0 else -2 * value - 1


def choice_bits(chosen, choices):
    width = (len(choices) - 1).bit_length()
    return format(choices.index(chosen), f"0{width}b") if width else ""


def move_bits(board, move):
    board = board.copy()
    if not board.has_legal_en_passant():
        board.ep_square = None
    ordinary = [m for m in board.pseudo_legal_moves if m.from_square == move.from_square and not board.is_castling(m)]
    choices = sorted((m.to_square, m.promotion or 0) for m in ordinary)
    if board.king(board.turn) == move.from_square:
        choices += [(rook, 0) for rook in chess.SquareSet(board.clean_castling_rights() & board.occupied_co[board.turn])]
    own = list(chess.SquareSet(board.occupied_co[board.turn]))
    return choice_bits(move.from_square, own) + choice_bits((move.to_square, move.promotion or 0), choices)


def binpack(entries, result):
    first, move, _ = entries[0]

    def code_of(square, piece):
        if first.has_legal_en_passant() and square == first.ep_square ^ 8:
            return 12
        if first.clean_castling_rights() >> square & 1:
            return 13 + (not piece.color)
        return 15 if piece.symbol() == "k" and not first.turn else 2 * (piece.piece_type - 1) + (not piece.color)

    scores = [score if board.turn else -score for board, _, score in entries]
    kind = ["plain", "promotion", "castle", "en passant"].index(kind_of(first, move))
    chain = struct.pack(">Q16s5H", first.occupied, nibbles(first, code_of),
                        kind << 14 | move.from_square << 8 | move.to_square << 2 | (move.promotion or 2) - 2, zigzag(scores[0]),
                        zigzag(result - 1 if first.turn else 1 - result) << 14 | first.ply(), first.halfmove_clock, len(entries) - 1)
    bits = ""
    for (board, move, _), score, previous in zip(entries[1:], scores[1:], scores):
        bits += move_bits(board, move)
        value = zigzag(score + previous)
        while value > 15:
            bits += format(16 + value % 16, "05b")
            value //= 16
        bits += format(value, "05b")
    bits += "0" * (-len(bits) % 8)
    return chain + bytes(int(bits[i:i + 8], 2) for i in range(0, len(bits), 8))


def plain(entries, result):
    records = ""
    for board, move, score in entries:
        sign = 1 if board.turn else -1
        records += f"fen {board.fen()}\nmove {board.uci(move)}\nscore {sign * score}\n"
        records += f"ply {board.ply()}\nresult {sign * (result - 1)}\ne\n"
    return records.encode()


def write_games(folder, games):
    for writer in (text, bulletformat, viriformat, plain):
        (folder / f"games.{SUFFIXES[writer.__name__]}").write_bytes(b"".join(writer(*game) for game in games))
    chunks = [b"".join(binpack(*game) for game in games[i:i + 5]) for i in range(0, len(games), 5)]
    (folder / "games.binpack").write_bytes(b"".join(b"BINP" + struct.pack("<I", len(chunk)) + chunk for chunk in chunks))


def check(executor, folder, games):
    rows = []
    for entries, result in games:
        for board, _, score in entries:
            placed, black = list(pieces(board.fen())), not board.turn
            target = 0.7 / (1 + np.exp(-score / 400)) + 0.3 * result / 2
            rows.append((features(placed, black, False), features(placed, not black, False), (len(placed) - 2) // 4,
                         [1 - target if black else target], -score if black else score))
    expected = dict(zip(("stm", "ntm", "bucket", "target", "score"), map(np.array, zip(*rows))))
    for name, suffix in SUFFIXES.items():
        out = folder / "features.safetensors"
        subprocess.run([executor, "chess", "features", folder / f"games.{suffix}", "--format", name, "--wdl", "0.3", "--out", out],
                       check=True)
        found = load_file(out)
        for key, values in expected.items():
            # Bulletformat has turned Black's boards, and so lists their pieces in another order.
            arrange = np.sort if name == "bulletformat" and key in ("stm", "ntm") else np.asarray
            np.testing.assert_allclose(arrange(found[key]), arrange(values), rtol=0, atol=1e-7, err_msg=f"{name} {key}")
        print(f"{name}: {len(rows)} positions agree")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--games", type=int, default=400)
    parser.add_argument("--plies", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--engine")
    parser.add_argument("--check", metavar="EXECUTOR")
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    if arguments.engine:
        with chess.engine.SimpleEngine.popen_uci(arguments.engine) as engine:
            games = [engine_game(rng, engine, arguments.plies) for _ in range(arguments.games)]
    else:
        games = [random_game(rng, number, arguments.plies) for number in range(arguments.games)]
    games = [game for game in games if game[0]]
    print(dict(Counter(kind_of(board, move) for entries, _ in games for board, move, _ in entries)))
    arguments.folder.mkdir(parents=True, exist_ok=True)
    write_games(arguments.folder, games)
    if arguments.check:
        check(arguments.check, arguments.folder, games)


if __name__ == "__main__":
    main()
